// Finding a port, and making sure that it can be called.
#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <fenv.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "devices/port/internal.h"

#define BUILD_AGAIN "Build it again with the Cflags of 'pkg-config ltx2-port'"

bool names_a_port(const char *device) {
    return strchr(device, '/') || strcasestr(device, ".so");
}

static bool is_loadable(const char *path, Error *error) {
    struct stat status;
    if (stat(path, &status) != 0)
        return refuse(error, "--device %s cannot be opened: %s. Give the path of a port's shared object", path,
                      strerror(errno));
    if (!S_ISREG(status.st_mode))
        return refuse(error, "--device %s is not a file. Give the path of a port's shared object", path);
    Elf64_Ehdr header = {0};
    FILE *file = fopen(path, "rb");
    if (!file)
        return refuse(error, "--device %s cannot be read: %s", path, strerror(errno));
    bool has_header = fread(&header, sizeof header, 1, file) == 1;
    fclose(file);
    if (!has_header || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_type != ET_DYN)
        return refuse(error, "--device %s is not a shared object. Build the port with -shared -fPIC", path);
    // The loader would take a file that was cut short, and crash in its missing pages.
    if (header.e_ident[EI_CLASS] == ELFCLASS64 &&
        header.e_shoff + (uint64_t)header.e_shnum * header.e_shentsize > (uint64_t)status.st_size)
        return refuse(error, "--device %s is cut short. Build or copy it again", path);
    return true;
}

static const Ltx2Port *port_in_file(const char *path, void **library, Error *error) {
    // Without a slash, the loader would search the system's folders.
    char *located = is_loadable(path, error) ? formatted(error, "%s%s", strchr(path, '/') ? "" : "./", path) : NULL;
    if (!located)
        return NULL;
    fenv_t arithmetic; // loading code that was linked with -ffast-math makes the whole thread flush tiny numbers to 0
    fegetenv(&arithmetic);
    *library = dlopen(located, RTLD_NOW | RTLD_LOCAL);
    fesetenv(&arithmetic);
    free(located);
    if (!*library) {
        refuse(error, "--device %s cannot be loaded: %s. Build it for this machine, and link it with all that it uses",
               path, dlerror());
        return NULL;
    }
    const Ltx2Port *port = dlsym(*library, "ltx2_port");
    if (!port)
        refuse(error,
               "--device %s is not a port: it has no symbol ltx2_port. Include ltx2_port.h, and define "
               "'const Ltx2Port ltx2_port'",
               path);
    return port;
}

static bool has_known_layout(const Ltx2Port *port, const char *source, Error *error) {
    if (port->version == 0)
        return refuse(error, "%s has no version. Begin its Ltx2Port with LTX2_PORT_START", source);
    if (port->version != LTX2_PORT_VERSION)
        return refuse(error, "%s was built for version %u of ltx2_port.h, and this ltx2 has version %d. " BUILD_AGAIN,
                      source, port->version, LTX2_PORT_VERSION);
    if (port->bytes < offsetof(Ltx2Port, linear) || port->bytes % sizeof port->linear != 0)
        return refuse(error, "%s gives its Ltx2Port a size of %u bytes. Begin it with LTX2_PORT_START", source,
                      port->bytes);
    return true;
}

static void check_calls(const Ltx2Port *port, const char *source, Error *error) {
    bool has_memory = port->reserve || port->allocate;
    if (!port->name || !*port->name)
        refuse(error, "%s has no name. Set `name` in its Ltx2Port", source);
    if (has_memory != !!port->upload || has_memory != !!port->download)
        refuse(error, "%s has only some of `reserve` (or `allocate`), `upload` and `download`. Give all three, or none",
               source);
    if (!has_memory && (port->wait || port->available_bytes))
        refuse(error,
               "%s has `%s`, which is for a device with its own memory. Give `reserve`, `upload` and `download` too",
               source, port->wait ? "wait" : "available_bytes");
    if (!port->allocate != !port->release || (port->largest_block && !port->allocate))
        refuse(error, "%s has only some of the calls for several blocks. Give both `allocate` and `release`", source);
    if (!port->mark_constant != !port->unmark_constant)
        refuse(error, "%s has only one of `mark_constant` and `unmark_constant`. Give both, or neither", source);
}

bool load_port(Port *port, const Ltx2Port *given, const char *path, Error *error) {
    char source[1024] = "the job's port";
    if (!given) {
        snprintf(source, sizeof source, "--device %s", path);
        given = port_in_file(path, &port->library, error);
    }
    if (!given || !has_known_layout(given, source, error))
        return false;
    memcpy(&port->calls, given, (size_t)smaller(given->bytes, sizeof port->calls)); // drops ops that we do not know
    check_calls(&port->calls, source, error);
    return !failed(error);
}
