# Both programs in one folder with the image's libraries.

# build_bundle: sets BUNDLE to that folder.
build_bundle() {
  (use_environment conda "deploy/libraries/$(uname -m)")
  local dir=$BUILD-conda
  BUNDLE=$dir/bundle
  rm -rf "$BUNDLE"
  mkdir -p "$dir"
  CMAKE_BUILD_PARALLEL_LEVEL=$JOBS deploy/bundle.sh "$CACHE/conda" "$dir" "$BUNDLE" >&2
}
