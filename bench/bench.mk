# make bench [THREADS=n] [KERNELS=flavour] [ONLY=op] times the CPU kernels: see docs/kernels.md.
# make bench DEVICE=cuda [ONLY=op] times every rung on the card: see docs/status.md.

BENCH := $(call objects,$(filter-out %/rungs.c,$(wildcard bench/kernels/*.c)))

.PHONY: bench run-bench
bench: ## time the kernels against this CPU's peak or, with DEVICE=cuda, the card's
	$(INSTALL_PACKAGES)
	$(MAKE) run-bench

ifeq ($(filter cuda emu,$(DEVICE)),)
run-bench: $(BUILD)/ltx2-bench
	$< $(or $(THREADS),1) $(or $(KERNELS),auto) $(ONLY)
else
run-bench: $(BUILD)/ltx2-rungs
	$< $(DEVICE) $(if $(filter emu,$(DEVICE)),small,full) $(ONLY)
endif

$(BUILD)/ltx2-bench: $(BENCH) $(foreach name,$(FLAVOURS),$(BUILD)/bench/kernels/peak.$(name).o) $(LIBRARY)
	echo "link     $@"
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

$(BUILD)/ltx2-rungs: $(BUILD)/bench/kernels/rungs.o $(BUILD)/bench/kernels/cases.o $(LIBRARY)
	echo "link     $@"
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

.PHONY: bench-seams
bench-seams: $(BUILD)/ltx2-seams ## time what chapters 5 and 7 change, alone and at the released widths
	$<

$(BUILD)/ltx2-seams: $(BUILD)/bench/seams.o $(LIBRARY)
	echo "link     $@"
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

.PHONY: bench-decode
bench-decode: $(BUILD)/ltx2-decode ## time chapter 8's tiles against chapter 9's whole frames
	$<

$(BUILD)/ltx2-decode: $(BUILD)/bench/decode.o $(LIBRARY)
	echo "link     $@"
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

# ---- make peers [PYTHON=path] [PEERS='more flags'] times us beside the official code: see docs/speed.md.

.PHONY: peers peers-programs
peers-programs: $(BUILD)/ltx2 $(BUILD)/ltx2-timed $(BUILD)/ltx2-bench $(BUILD)/write-synthetic

peers: peers-programs ## time this program beside the official package and OpenBLAS
	$(or $(PYTHON),python3) bench/peers/run.py --build $(BUILD) $(PEERS)

$(BUILD)/run-tests: | $(BUILD)/ltx2-timed
$(BUILD)/ltx2-timed: $(BUILD)/bench/peers/timed.o $(LIBRARY)
	echo "link     $@"
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

.PHONY: roofline
roofline: $(BUILD)/ltx2-roofline ## model the least time of each chapter on an H100 and an RTX PRO 6000
	$<

run-tests: $(BUILD)/ltx2-roofline
$(BUILD)/ltx2-roofline: $(BUILD)/bench/roofline.o $(BUILD)/bench/floor.o $(BUILD)/bench/reproduce/jobs.o $(LIBRARY)
	echo "link     $@"
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)
