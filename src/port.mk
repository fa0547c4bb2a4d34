# What a port is compiled against. `make install` puts these below PREFIX/include/ltx2: see docs/porting.md.

PORT_HEADERS = src/ltx2_port.h $(wildcard src/device/ops*.h) src/base/dtype.h src/base/numbers.h src/base/tensor.h \
	kernels/elementary.h kernels/elements.h

.PHONY: op-shares
op-shares: $(BUILD)/op-shares ## count each op's share of the released model's work
	$<

$(BUILD)/op-shares: $(BUILD)/tools/op_shares.o $(LIBRARY) $(BUILD)/members
	echo "link     $@"
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(LIBS)
