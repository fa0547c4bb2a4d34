# Notes how the objects were built, so that a lab's copy of the source can go on from them: see the script `copy`.

$(BUILD)/flags: | $(BUILD)/settings
$(BUILD)/settings: FORCE
	mkdir -p $(@D)
	printf '%s\n' 'BUILT_IN = $(BUILD)' $(foreach name,CC CXX CFLAGS LDFLAGS FFMPEG,'override $(name) = $($(name))') >$@

# Lab 6's bench for one rung.
$(BUILD)/try-linear: $(BUILD)/notebooks-md/code/try_linear.o $(LIBRARY)
	echo "link     $@"
	$(CC) $(CFLAGS) $(LDFLAGS) -Wl,--wrap=emu_barrier -o $@ $^ $(LIBS)

lint-shell: lint-copy
.PHONY: lint-copy
lint-copy:
	shellcheck notebooks-md/copy
