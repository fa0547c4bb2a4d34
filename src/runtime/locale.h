// Our files and messages have decimal points, even if the host program's locale has commas. The locale is changed only
// for this thread, and is put back at the end of the enclosing block.
#pragma once

#include <locale.h>

// The first statement of each public function that returns an Ltx2Status, and of each thread that formats text.
#define IN_C_LOCALE SavedLocale saved_locale __attribute__((cleanup(restore_locale), unused)) = use_c_locale()

// Makes a call to one of the host's callbacks in the host's locale, and has its value.
#define CALL_HOST(call)                                                                                                \
    ({                                                                                                                 \
        SavedLocale our_locale __attribute__((cleanup(restore_locale), unused)) = use_host_locale();                   \
        call;                                                                                                          \
    })

typedef struct {
    locale_t in_use, hosts;
} SavedLocale;

SavedLocale use_c_locale(void);
SavedLocale use_host_locale(void);
void restore_locale(const SavedLocale *saved);
