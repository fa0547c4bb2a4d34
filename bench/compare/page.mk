# The comparison page's sources are embedded by the assembler, so the compiler does not list them as dependencies.

$(BUILD)/bench/compare/page.o: $(addprefix bench/compare/page.,html css js)
