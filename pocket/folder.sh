#!/bin/sh
# Prints the C file that tells the library where the pocket model is.
#
# usage: pocket/folder.sh FOLDER
printf 'const char ltx2_pocket_folder[] = "%s";\n' "$(printf %s "$1" | sed 's/[\\"?]/\\&/g')"
