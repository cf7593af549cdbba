#!/usr/bin/env bash
# bundle.sh ENVIRONMENT BUILD_DIR BUNDLE
#
# Fills the new folder BUNDLE with both programs, as BUILD_DIR built them on a conda environment, with
# the libraries that they load and those libraries' licences. The folder runs wherever it is moved. It
# is what the image, the archive and the Debian package hold.
set -euo pipefail
shopt -s inherit_errexit

environment=$(realpath "$1") build=$2 bundle=$3
PATH=$environment/bin:$PATH
mkdir "$bundle" "$bundle/lib" "$bundle/licenses"

cmake --install "$build" --component programs --prefix "$bundle" --strip

# unpacked FILE: the folder of the package that owns a file of the environment, as it was published.
# In the environment's own copy, the paths from which a library reads settings lead back here.
unpacked() {
  local record
  record=$(grep --files-with-matches --fixed-strings "\"$1\"" "$environment"/conda-meta/*.json)
  sed -n 's/^ *"extracted_package_dir": "\(.*\)",$/\1/p' "$record"
}

copy_licences() {
  local package=$1 from=$1/info/licenses
  [[ -d $from ]] || from=$package/share/licenses
  cp --recursive --no-target-directory "$from" "$bundle/licenses/${package##*/}"
}

ldd "$bundle"/bin/* | grep --fixed-strings "=> $environment/" | awk '{ print $1 }' | sort --unique |
  while read -r library; do
    package=$(unpacked "lib/$library")
    install --strip "$package/lib/$library" "$bundle/lib"
    copy_licences "$package"
  done
# These are compiled in from their headers.
for header in CLI/CLI.hpp boost/version.hpp fmt/format.h hwy/highway.h nlohmann/json.hpp xxhash.h; do
  package=$(unpacked "include/$header")
  copy_licences "$package"
done
# GCC's runtime libraries come with their exception to the GPL, but without the GPL.
cp "$(unpacked "bin/$(c++ -dumpmachine)-strip")/info/licenses/COPYING3" "$bundle/licenses/GPL-3"

# shellcheck disable=SC2016  # The loader expands it.
patchelf --force-rpath --set-rpath '$ORIGIN/../lib' "$bundle"/bin/*
chmod --recursive u=rwX,go=rX "$bundle"
