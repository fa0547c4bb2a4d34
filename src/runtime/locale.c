#include "runtime/locale.h"

static _Thread_local locale_t hosts; // 0 outside a public function, and uselocale(0) changes nothing

SavedLocale use_c_locale(void) {
    locale_t c = newlocale(LC_ALL_MASK, "C", (locale_t)0); // a constant in glibc and musl, so there is nothing to free
    SavedLocale saved = {uselocale(c), hosts};
    if (saved.in_use != c) // one public function may call another
        hosts = saved.in_use;
    return saved;
}

SavedLocale use_host_locale(void) {
    return (SavedLocale){uselocale(hosts), hosts};
}

void restore_locale(const SavedLocale *saved) {
    uselocale(saved->in_use);
    hosts = saved->hosts;
}
