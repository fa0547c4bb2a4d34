// Finding a port, and making sure that it can be called.
#pragma once

#include "ltx2_port.h"
#include "runtime/error.h"

// Whether a value of --device is a file's path, and not a built-in device's name.
bool names_a_port(const char *device);

// The port in a shared object, or NULL with the error set. `*library` is for unload_port, even then.
const Ltx2Port *load_port(const char *path, void **library, Error *error);
void unload_port(void *library); // takes NULL

// A copy with this library's layout: ops that came after the port was built are NULL, and those that this library does
// not know are dropped. `source` names the port in a refusal.
Ltx2Port checked_port(const Ltx2Port *given, const char *source, Error *error);
