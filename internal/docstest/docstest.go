// Package docstest reads the manual, for the tests that keep it true.
package docstest

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// Page is one Markdown file.
type Page struct {
	Path string
	Text string
}

// Block is a fenced block of code.
type Block struct {
	// Line is that of the block's first line of code.
	Line int
	Code string
}

// Pages returns the manual of the module at root.
func Pages(t *testing.T, root string) []Page {
	t.Helper()
	var pages []Page
	for _, pattern := range []string{"*.md", "docs/*.md"} {
		paths, err := filepath.Glob(filepath.Join(root, pattern))
		if err != nil || len(paths) == 0 {
			t.Fatalf("no page matches %s: %v", pattern, err)
		}
		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			pages = append(pages, Page{Path: path, Text: strings.ReplaceAll(string(text), "\r\n", "\n")})
		}
	}
	return pages
}

// Blocks returns the page's code in a language.
func (p Page) Blocks(language string) []Block {
	var blocks []Block
	for _, match := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```").FindAllStringSubmatchIndex(p.Text, -1) {
		blocks = append(blocks, Block{Line: 1 + strings.Count(p.Text[:match[2]], "\n"), Code: p.Text[match[2]:match[3]]})
	}
	return blocks
}

// Links returns the targets of the page's relative links.
func (p Page) Links() []string {
	var links []string
	text := regexp.MustCompile("`[^`]*`").ReplaceAllString(p.prose(), "")
	for _, match := range regexp.MustCompile(`\]\(([^):]+)\)`).FindAllStringSubmatch(text, -1) {
		links = append(links, match[1])
	}
	return links
}

// Anchors returns the names that GitHub gives the page's headings.
func (p Page) Anchors() []string {
	var anchors []string
	punctuation, seen := regexp.MustCompile(`[^\pL\pN _-]`), map[string]int{}
	for _, match := range regexp.MustCompile(`(?m)^#+ (.+)`).FindAllStringSubmatch(p.prose(), -1) {
		name := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
		anchor := name
		if seen[name] > 0 {
			anchor = fmt.Sprintf("%s-%d", name, seen[name])
		}
		seen[name]++
		anchors = append(anchors, anchor)
	}
	return anchors
}

// prose returns the page without its blocks of code.
func (p Page) prose() string {
	return regexp.MustCompile("(?ms)^ *```.*?^ *```").ReplaceAllString(p.Text, "")
}
