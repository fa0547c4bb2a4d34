# What a port is compiled against. `make install` puts these below PREFIX/include/ltx2: see docs/porting.md.

PORT_HEADERS = src/ltx2_port.h src/runtime/ops.h src/runtime/dtype.h src/runtime/numbers.h src/runtime/tensor.h \
	kernels/shared/elementary.h kernels/shared/elements.h
