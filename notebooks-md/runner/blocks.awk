# Cuts a lab's pages into blocks. Block N's commands go to FOLDER/N.sh and its expected output to FOLDER/N.expected.
# Prints a line for each block:
#     N  PAGE  LINE-OF-ITS-FENCE  LINE-OF-THE-EXPECTED-OUTPUT'S-FENCE-OR-0
#
# usage: awk -v folder=FOLDER -f blocks.awk PAGE...

function complain(line, message) {
    print page ":" line ": " message | "cat >&2"
    failed = 1
}

function end_page() {
    if (fence != "")
        complain(opened, "this block is never closed")
    else if (page != "" && page_of[blocks] != page)
        complain(1, "the page has no ```sh block")
    fence = after_commands = ""
}

function open_block(language) {
    file = ""
    if (language == "sh") {
        page_of[++blocks] = page
        line_of[blocks] = FNR
        file = folder "/" blocks ".sh"
    } else if (language == "text" && after_commands) {
        expected_at[blocks] = FNR
        file = folder "/" blocks ".expected"
    } else if (language == "text") {
        complain(FNR, "nothing would check this ```text block: put it right after a ```sh block, or use a bare fence")
    }
    if (file != "")
        printf "" >file
    after_commands = language == "sh"
}

FNR == 1 {
    end_page()
    page = FILENAME
}

{ sub(/\r$/, "") }

fence != "" && /^ *`+[ \t]*$/ && length($1) >= length(fence) {
    close(file)
    fence = ""
    next
}

fence != "" {
    if (file != "")
        print (index($0, indent) == 1 ? substr($0, length(indent) + 1) : $0) >file
    next
}

/^ *```+[^`]*$/ {
    match($0, /`+/)
    indent = substr($0, 1, RSTART - 1) # as in a list
    fence = substr($0, RSTART, RLENGTH)
    opened = FNR
    $0 = substr($0, RSTART + RLENGTH)
    open_block($1)
    next
}

NF > 0 { after_commands = "" }

END {
    end_page()
    for (n = 1; n <= blocks; n++)
        print n, page_of[n], line_of[n], expected_at[n] + 0
    exit failed
}
