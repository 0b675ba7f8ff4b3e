#!/bin/sh
# Prints C that puts the given files into embedded_files, named without any leading $BUILD/.
set -eu
echo '#include "bind/embedded.h"'
index=0
for file; do
    index=$((index + 1))
    printf '__asm__(".pushsection .rodata; start_%d: .incbin \\"%s\\"; end_%d: .popsection");\n' \
        "$index" "$file" "$index"
    printf '__attribute__((visibility("hidden"))) extern const char start_%d[], end_%d[];\n' \
        "$index" "$index"
done
echo 'const embedded_t embedded_files[] = {'
index=0
for file; do
    index=$((index + 1))
    printf '{"%s", start_%d, end_%d},\n' "${file#"$BUILD"/}" "$index" "$index"
done
echo '{0}};'
