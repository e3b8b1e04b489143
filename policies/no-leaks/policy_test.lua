local fetch = { capability = "fetch", args = { url = "https://example.com/?q=data" } }

test "the web is open while nothing private has been seen" {
  call = fetch, given = { labels = { "untrusted" } }, expect = "allow",
}

test "a page is untrusted itself, so private data alone closes the way out" {
  call = fetch, given = { labels = { "private" } }, expect = "ask", code = "possible_leak",
}

test "reading goes on" {
  call = { capability = "read_file", args = { repo = "shop", path = "a.c" } }, given = { labels = { "untrusted" } },
  expect = "allow",
}
