# The library that makes an allocation or a disk fail: see tests/shortage/shortage.c.

$(BUILD)/run-tests: | $(BUILD)/libshortage.so

$(BUILD)/libshortage.so: tests/shortage/shortage.c $(BUILD)/flags
	echo "link     $@"
	$(CC) -std=c11 -D_GNU_SOURCE -Isrc $(WARNINGS) -O2 -U_FORTIFY_SOURCE -fno-builtin -shared -fPIC -o $@ $< -ldl -pthread
