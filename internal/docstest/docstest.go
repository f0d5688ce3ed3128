// Package docstest reads the manual, for the tests that keep it true.
package docstest

import (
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
