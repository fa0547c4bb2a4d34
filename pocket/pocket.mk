# The program finds the pocket model in this checkout, from whichever folder it is run. Its path is an object of its own,
# so that `make install` need replace only that one.

$(BUILD)/pocket-folder.c: FORCE
	mkdir -p $(@D)
	pocket/folder.sh "$$(pwd -P)/pocket/weights" >$@.new
	if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi

# The address sanitizer would give the library a second public name for it.
$(POCKET_FOLDER): $(BUILD)/pocket-folder.c $(BUILD)/flags
	$(CC) $(UNSANITIZED) $(PIC) -c -o $@ $<
