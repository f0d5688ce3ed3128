package main

import (
	"strings"
	"testing"
)

func TestSearchNarrowsTheListsAndTheAudit(t *testing.T) {
	s := newShell(t).load(askLine("shop-1", "Build"), askLine("blog-1", "Publish"))
	for _, list := range [][]string{{"sessions"}, {"pending"}, {"pending", "--json"}, {"audit", "--all"}} {
		s.ok(append(list, "--search", "SHOP 1")...).prints("shop-1").omits("blog-1")
		s.fails(exitUsage, "the limit is 16", append(list, "--search", strings.Repeat("a ", 17))...)
	}
	s.ok("audit", "--all", "--search", "publish").prints("blog-1").omits("shop-1")
	s.ok("sessions", "--search", "other").prints("Nothing matches the filters.")
	s.fails(exitUsage, "--search needs --all", "audit", "shop-1", "--search", "build")
}
