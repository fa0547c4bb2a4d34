# Holds a block's output against what its page expects, where ... stands for any text within a line, and alone on a line
# for any lines. White space at the end of a line does not count. If they differ, prints how and exits with 1.
#
# usage: awk -v page=PAGE -v fence=LINE -f match.awk EXPECTED OUTPUT

function fits(pattern, text,    pieces, count, i, at) {
    gsub(/ +\.\.\./, " ...", pattern) # so that a page can keep a table's columns in line
    gsub(/\.\.\. +/, "... ", pattern)
    count = split(pattern, pieces, /\.\.\./)
    if (count < 2)
        return pattern "" == text "" # as text: to awk, 1.0 is 1
    if (substr(text, 1, length(pieces[1])) != pieces[1] "")
        return 0
    text = substr(text, length(pieces[1]) + 1)
    for (i = 2; i < count; i++) {
        at = pieces[i] == "" ? 1 : index(text, pieces[i])
        if (!at)
            return 0
        text = substr(text, at + length(pieces[i]))
    }
    at = length(text) - length(pieces[count]) + 1
    return at >= 1 && substr(text, at) == pieces[count] ""
}

function consider(e, o, kind, total) {
    if (move[e, o] == "" || total < cost[e, o]) {
        move[e, o] = kind
        cost[e, o] = total
    }
}

# cost[e, o] is the least price of dropping lines until the expected ones from e on fit the output from o on. An expected
# line costs more, or good ones would be dropped to let a gap swallow a bad line of output.
function align(    e, o) {
    for (e = expected_count + 1; e >= 1; e--)
        for (o = output_count + 1; o >= 1; o--) {
            if (e <= expected_count && expected[e] == "...") {
                consider(e, o, "gap ends", cost[e + 1, o])
                if (o <= output_count)
                    consider(e, o, "in gap", cost[e, o + 1])
                continue
            }
            if (e <= expected_count && o <= output_count && fits(expected[e], output[o]))
                consider(e, o, "same", cost[e + 1, o + 1])
            if (e <= expected_count)
                consider(e, o, "missing", cost[e + 1, o] + 3)
            if (o <= output_count)
                consider(e, o, "extra", cost[e, o + 1] + 1)
        }
}

function show_difference(    e, o, kind, text, first) {
    for (e = o = 1; (kind = move[e, o]) != ""; ) {
        if (!first && (kind == "missing" || kind == "extra"))
            first = fence + e
        if (kind == "missing")
            text = text "    - " expected[e] "\n"
        else if (kind != "gap ends")
            text = text (kind == "extra" ? "    + " : "      ") output[o] "\n"
        e += kind != "extra" && kind != "in gap"
        o += kind != "missing" && kind != "gap ends"
    }
    printf "%s:%d: the output differs (- the page, + this run)\n%s", page, first, text
}

/^ltx2: progress: / { next } # how many of these a command prints depends on the machine
{ sub(/[ \t\r]+$/, "") }
FILENAME == ARGV[1] { expected[++expected_count] = $0 }
FILENAME != ARGV[1] { output[++output_count] = $0 }

END {
    align()
    if (cost[1, 1] > 0) {
        show_difference()
        exit 1
    }
}
