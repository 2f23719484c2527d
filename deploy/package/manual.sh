#!/usr/bin/env bash
# usage: manual.sh PROGRAM TEMPLATE PAGE.gz
# Makes a manual page, with the program's own --help in place of the template's line @HELP@.
set -euo pipefail

help_as_roff=$("$1" --help | sed -E "s/\\\\/\\\\e/g; s/-/\\\\-/g; s/'/\\\\(aq/g; s/^/\\\\\\&/")
version=$("$1" --version)
page=$(<"$2")
page=${page/@VERSION@/"$version"}
printf '%s\n' "${page/@HELP@/"$help_as_roff"}" | gzip -9n >"$3"
