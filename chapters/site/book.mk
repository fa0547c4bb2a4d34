# make book: the Markdown as a static site, with clips from the pocket model. chapters/site/README.md describes it.

BOOK = $(BUILD)/book
BOOK_WORK = $(BUILD)/book-work
BOOK_TOOLS = $(BUILD)/book-tools
CLIPS = $(BOOK_WORK)/clips
CLIP_NAMES = $(sort $(shell sed -n 's/^<!-- clips: \([a-z0-9 -]*\) -->.*/\1/p' $(call tree,*.md)))

.PHONY: book run-book book-pages check-book book-tests book-reading
book: ## build the chapters, labs and docs into a site, build/book/index.html
	$(INSTALL_PACKAGES) book
	$(MAKE) run-book

# The new site is made and checked apart, so that a failure leaves the earlier one.
run-book:
	$(MAKE) book-pages $(CLIP_NAMES:%=$(CLIPS)/%)
	mkdir -p $(BOOK_WORK)/site/clips
	for name in $(CLIP_NAMES); do cp $(CLIPS)/$$name.* $(BOOK_WORK)/site/clips || exit 1; done
	$(BOOK_TOOLS)/bin/python chapters/site/check_links.py $(BOOK_WORK)/site
	rm -rf $(BOOK) && mv $(BOOK_WORK)/site $(BOOK)
	echo "Made the book$(if $(filter 0,$(FFMPEG)), without FFmpeg: its clips are contact sheets and WAVs). Open $(BOOK)/index.html."

book-pages: $(BOOK_TOOLS)/installed
	echo "pages    $(BOOK)"
	rm -rf $(BOOK_WORK)/site $(BOOK_WORK)/parsed
	$(BOOK_TOOLS)/bin/python -m sphinx --quiet --fail-on-warning --conf-dir chapters/site --define book_mp4=$(FFMPEG) \
		--doctree-dir $(BOOK_WORK)/parsed . $(BOOK_WORK)/site

check-book: book ## the same, then try the build on faulty pages, and read the site in Chromium
	tools/packages.sh browser
	$(MAKE) book-tests book-reading

book-tests: $(BOOK_TOOLS)/installed
	$(BOOK_TOOLS)/bin/python -m unittest --quiet chapters/site/test_book.py

book-reading: $(BOOK_TOOLS)/installed
	$(PIP_INSTALL) playwright==1.66.1
	$(BOOK_TOOLS)/bin/python chapters/site/check_browser.py $(BOOK)

PIP_INSTALL = $(BOOK_TOOLS)/bin/python -m pip install --quiet --disable-pip-version-check --no-compile

$(BOOK_TOOLS)/installed: chapters/site/requirements.txt
	python3 -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "make book needs Python 3.11 or later.")'
	echo "install  Sphinx into $(BOOK_TOOLS)"
	python3 -m venv $(BOOK_TOOLS)
	$(PIP_INSTALL) --requirement $<
	touch $@

# ---- Clips. Each target is an empty file, beside the MP4 or whatever else it stands for. Make runs one on each core.

CLIP_FILES = $(if $(filter 1,$(FFMPEG)),--output-path $@.mp4,--contact-sheet $@.png --wav $@.wav)
clip = echo "clip     $(@F)" && mkdir -p $(@D) && rm -f $@.* && $< $(1) --threads 1 --quiet && touch $@

$(CLIPS)/%: $(BUILD)/ltx2 chapters/site/book.mk
	$(call clip,generate --prompt "$(subst -, ,$*)" --device cpu $(CLIP_FILES))

$(CLIPS)/with-a-guide: $(BUILD)/ltx2 chapters/site/book.mk
	$(call clip,generate $(LADDER_JOB) --device cpu $(CLIP_FILES))

# The job of `make looks`. From chapter 9 there are no tiles. A dump's name is its label on the comparison page.
$(CLIPS)/chapter-%: $(BUILD)/ltx2 chapters/site/book.mk bench/ladder/ladder.mk
	$(call clip,generate $(LOOKS_CLIP) $(if $(filter 1 2 3 4 5 6 7 8,$*),$(LOOKS_TILES)) --chapter $* $(CLIP_FILES) \
		--dump $(@D)/"chapter $*")

.SECONDEXPANSION:
$(CLIPS)/compare-%: $(BUILD)/ltx2 $(CLIPS)/chapter-$$(shell expr $$* - 1) $(CLIPS)/chapter-%
	echo "compare  chapter $* with the one before"
	cd $(@D) && $(abspath $<) compare "chapter $$(($* - 1))" "chapter $*" --page $(@F).html --threads 1 --quiet >/dev/null
	touch $@
