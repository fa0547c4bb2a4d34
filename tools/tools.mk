# write-synthetic writes a synthetic model as files: see docs/parity.md.

.PHONY: tools
tools: $(BUILD)/write-synthetic ## build build/write-synthetic and the lessons' experiments
run-tests: tools

$(BUILD)/write-synthetic: $(BUILD)/tools/write_synthetic.o $(LIBRARY) $(BUILD)/members
	echo "link     $@"
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(LIBS)
