#!/bin/sh
# Checks that each folder of src/ includes only itself and the layers beneath it, that the command line sees the library
# through ltx2.h alone, as any other caller would, and that the engine knows no chapter. Run it from the repository's root.
set -eu

grep -rnE '^ *# *include *"' src | awk -F '[:"]' '
BEGIN {
    count = split("runtime devices weights model media sampling pipelines cli", names, " ")
    for (i = 1; i <= count; i++)
        level[names[i]] = i
    level["setup"] = level["pipelines"] # it rehearses them, and they read its plan
}

function complain(rule) {
    print $1 ":" $2 ": " rule ", but this includes " $4
    failed = 1
}

{
    layer = split($1, file, "/") > 2 ? file[2] : "pipelines" # as are the files directly in src/
    used = split($4, header, "/") > 1 ? header[1] : $4 == "ltx2.h" ? "public" : layer
    if (!(layer in level))
        complain("src/" layer " is not a known layer")
    else if ($4 ~ /\.\./)
        complain("a header is named by its path from src/")
    else if (layer == "cli" && used != "cli" && used != "public")
        complain("the command line may use only ltx2.h and its own headers")
    else if (used in level && level[used] > level[layer])
        complain(layer " may use only the layers beneath it")
    else if ($4 == "kernels/shared/workers.h") # which are only threads
        next
    else if (used == "kernels" && layer != "devices" && $1 != "src/ltx2_port.h")
        complain("only a device may call kernels")
    else if (used == "chapters")
        complain("the engine may not include a chapter")
    else if ((used == "bench" || used == "tests") && ($4 !~ /^bench\/instruments\// || level[layer] != level["pipelines"]))
        complain("only the pipelines and their setup may use what measures them, and then only bench/instruments")
}

END { exit failed }' >&2

# Nor may its code name one, by number, in a flag or as a string. Comments may, and so may the command line's examples.
names=$(find chapters -maxdepth 1 -name '[0-9]*' 2>/dev/null | sed 's/^[^-]*-//' | paste -sd '|' -)
if grep -rnE --exclude-dir=cli --include='*.[ch]' '' src | sed 's| *//.*||' |
    grep -E "[Cc]hapters? [0-9]|--with(out)? (${names:-none})\b|\"(${names:-none})[\" ]|_chapter\.|&[a-z0-9_]+_chapter\b" >&2; then
    echo "The engine may not name a chapter. Move that into the chapter's own check, review or report." >&2
    exit 1
fi
