# Builds the example port against an installed ltx2. If that is not in a standard place, set PKG_CONFIG_PATH.

CFLAGS ?= -O2 -Wall

# Without -ffp-contract=off the compiler may fuse a multiply and an add, which changes the last bit.
libmine.so: mine.c
	pkg-config --print-errors --exists ltx2-port
	$(CC) -std=c11 -ffp-contract=off $(CFLAGS) $(shell pkg-config --cflags ltx2-port) -shared -fPIC -o $@ $< -lm
