// Package structure checks the shape of the repository: the order of its packages, and its vocabulary.
package structure

import (
	"go/build"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const root, module = "../../..", "github.com/moeshmem/moeshmem/"

// eachFile visits the files of the checkout, without hidden folders and what a build writes.
func eachFile(t *testing.T, visit func(name string)) {
	require.NoError(t, fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			visit(name)
		} else if name != "." && path.Base(name)[0] == '.' || name == "build" || name == "python/moeshmem/native" {
			return fs.SkipDir
		}
		return err
	}))
}

func read(t *testing.T, name string) string {
	text, err := os.ReadFile(path.Join(root, name))
	require.NoError(t, err)
	return string(text)
}

// The table under "Packages" in docs/architecture.md is the only statement of the order. A package
// belongs to the nearest folder above it that the first column names. Tests may import anything.
func TestAPackageImportsOnlyThoseBelowIt(t *testing.T) {
	_, section, _ := strings.Cut(read(t, "docs/architecture.md"), "\n## Packages\n")
	section, _, _ = strings.Cut(section, "\n## ")
	rows := map[string]int{}
	for row, cell := range regexp.MustCompile(`(?m)^\|[^|]*`).FindAllString(section, -1) {
		for _, folder := range regexp.MustCompile("`(.+?)`").FindAllStringSubmatch(cell, -1) {
			rows[folder[1]] = row
		}
	}
	listed := func(folder string) string {
		for ; folder != "."; folder = path.Dir(folder) {
			if _, has := rows[folder]; has {
				break
			}
		}
		return folder
	}
	context, packages := build.Default, map[string]bool{}
	context.CgoEnabled = true
	eachFile(t, func(name string) {
		if strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go") {
			packages[path.Dir(name)] = true
		}
	})
	require.Contains(t, packages, "dispatch")
	for folder := range packages {
		own := listed(folder)
		require.Contains(t, rows, own, "the table in docs/architecture.md lacks %s", folder)
		found, err := context.ImportDir(path.Join(root, folder), 0)
		require.NoError(t, err)
		for _, imported := range found.Imports {
			if other, ours := strings.CutPrefix(imported, module); ours && listed(other) != own {
				assert.Greater(t, rows[listed(other)], rows[own], "%s imports %s, which is not below it", folder, other)
			}
		}
	}
}

// These words were once names for internode, message, asynchronous reader, timeout, gateway and metadata.
func TestNoNameHasARetiredWord(t *testing.T) {
	retired := regexp.MustCompile(`\w*((?i:spread|parcel|peephole|patience|cargo)|[Pp]orter|PORTER)\w*`)
	source := regexp.MustCompile(`\.(go|s|h|hh|c|cc|cpp|cu|cuh|py)$`)
	prose := regexp.MustCompile(`//.*|# .*|(?s:""".*?""")|"(\\.|[^"\\\n])*"|` + "`[^`]*`")
	eachFile(t, func(name string) {
		names := name
		if source.MatchString(name) {
			names += " " + prose.ReplaceAllString(read(t, name), " ")
		}
		assert.Empty(t, retired.FindAllString(names, -1), name)
	})
}
