# What a port is compiled against. `make install` puts these below PREFIX/include/ltx2: see docs/porting.md.

PORT_HEADERS = src/ltx2_port.h src/runtime/ops.h src/runtime/dtype.h src/runtime/numbers.h src/runtime/tensor.h \
	kernels/shared/elementary.h kernels/shared/elements.h

.PHONY: op-shares
op-shares: $(BUILD)/op-shares ## count each op's share of the released model's work
	$<

$(BUILD)/op-shares: $(BUILD)/tools/op_shares.o $(LIBRARY) $(BUILD)/members
	echo "link     $@"
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(LIBS)
