// What the files of this folder share. load.c finds a port, memory.c manages its blocks, and port.c runs its ops.
#pragma once

#include "devices/port/port.h"
#include "ltx2_port.h"

typedef struct {
    char *mirror; // its address on the host: see memory.c
    void *on_port;
    int64_t bytes;
} PortBlock;

typedef struct {
    Device device;
    Device *host;
    Ltx2Port calls; // in this library's layout: ops that came after the port was built are NULL
    void *library;
    bool is_open;

    PortBlock *blocks;
    int64_t block_count, block_capacity;
    void *arena; // the last thing reserved
    int64_t arena_bytes;
    int64_t kept_bytes;     // allocated besides that
    int64_t resident_bytes; // that have been copied into the mirror since it was last emptied
    Tensor *constants;      // the weights that the port has been told of
    int64_t constant_count, constant_capacity;

    double tolerance;
    Ltx2PortUse use; // with `ops` by kind
    char reason[LTX2_REASON_SIZE];
} Port;

// Fills in `calls` from `given` or, if that is NULL, from the file at `path`. It may open `library` even if it fails.
bool load_port(Port *port, const Ltx2Port *given, const char *path, Error *error);

bool port_succeeded(const Port *port, Ltx2Outcome outcome, const char *call, Error *error);
#define CALL(port, error, call, ...)                                                                                   \
    (!failed(error) && port_succeeded(port, (port)->calls.call((port)->calls.state, ##__VA_ARGS__), #call, error))

// Gives the Device its calls for memory, once the port is open.
void open_port_memory(Port *port, Error *error);
void close_port_memory(Port *port);

// The op with the port's own addresses.
Op op_on_port(const Port *port, const Op *op, Error *error);

// Runs the op on the host, where its results can then be read until the next call. Returns the bytes that were moved.
int64_t run_on_reference(Port *port, const Op *op, Error *error);
