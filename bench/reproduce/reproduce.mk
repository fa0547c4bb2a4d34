# make reproduce [DEVICE=cuda|dry|cpu|emu] [MODEL=folder] and more: see docs/reproduce.md.

REPRODUCE_PARTS = $(call objects,$(filter-out bench/reproduce/main.c,$(wildcard bench/reproduce/*.c)) bench/floor.c)

.PHONY: reproduce run-reproduce reproduce-page
reproduce: ## print each claim of the two write-ups beside ours and, with a GPU, time their jobs
	$(INSTALL_PACKAGES)
	$(MAKE) run-reproduce

# The shell reads the values from its environment, so that a folder may have any name. Not every shell has expanded the
# ~ in MODEL=~/models.
below_home = "$$HOME$${$(1)\#?}"
reproduce_flag = $(if $(value $(1)),$(2) $(if $(filter ~/%,$(firstword $(value $(1)))),$(below_home),"$$$(1)"))
REHEARSES = $(filter cpu emu,$(DEVICE))
run-reproduce: $(BUILD)/ltx2-reproduce $(if $(REHEARSES),$(MOCK_DRIVER))
	$< --out $(BUILD)/reproduce $(if $(REHEARSES),--mock-driver $(BUILD)/tests/mock) $(if $(filter-out 0,$(FRESH)),--fresh) \
		$(call reproduce_flag,DEVICE,--device) $(call reproduce_flag,MODEL,--model) \
		$(call reproduce_flag,MODEL_A,--model-a) $(call reproduce_flag,MODEL_B,--model-b) \
		$(call reproduce_flag,SIZE_A,--size-a) $(call reproduce_flag,ROUNDS,--rounds) \
		$(call reproduce_flag,KERNELS,--kernels) $(call reproduce_flag,THREADS,--threads)

reproduce-page: $(BUILD)/ltx2-reproduce ## rewrite the table in docs/reproduce.md
	$< --device dry --out $(BUILD)/reproduce --page docs/reproduce.md >/dev/null

$(BUILD)/ltx2-reproduce: $(BUILD)/bench/reproduce/main.o $(BUILD)/src/cli/monitor.o $(REPRODUCE_PARTS) $(LIBRARY) $(BUILD)/members
	echo "link     $@"
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(LIBS)

# The tests run the program, and also give its parts timings that no machine here could make.
TESTS += $(REPRODUCE_PARTS)
$(BUILD)/run-tests: $(REPRODUCE_PARTS) | $(BUILD)/ltx2-reproduce
