// Gemma's byte-pair tokenizer, read from a tokenizer.json, which LTX-2.5's text encoder embeds.
#pragma once

#include "runtime/error.h"

enum { PROMPT_TOKENS = 1024, MAX_PROMPT_BYTES = 1 << 20 };

typedef struct Tokenizer Tokenizer;

// `json` need not end in a NUL and is not kept. `source` names the file in messages. NULL with the error set.
Tokenizer *tokenizer_load(const char *json, int64_t bytes, const char *source, Error *error);
void tokenizer_free(Tokenizer *tokenizer);

// Returns the number of tokens in the UTF-8 text, and writes the first `capacity` of them. Nothing is added.
int64_t tokenizer_encode(const Tokenizer *tokenizer, const char *text, int64_t bytes, int32_t *ids, int64_t capacity,
                         Error *error);

typedef struct {
    int32_t ids[PROMPT_TOKENS];
    int64_t count;
    int64_t dropped; // the tokens that did not fit
} Prompt;

// What the pipeline feeds Gemma: the text stripped of white space, behind a BOS, and cut to PROMPT_TOKENS.
bool tokenize_prompt(const Tokenizer *tokenizer, const char *text, Prompt *prompt, Error *error);
