"""What `hf-ka translate` reads and writes: plain lines and gettext catalogs, from files and pipes."""
