void from_a_missing_sdk();

[[gnu::visibility("default")]] void launch() {
  from_a_missing_sdk();
}
