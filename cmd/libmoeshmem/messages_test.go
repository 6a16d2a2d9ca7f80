//go:build cgo

package main

import (
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Messages with these words are about mistakes that only a Go program can make.
var onlyInGo = regexp.MustCompile(`is Go memory|is GPU memory|PE\.Stream|a Batch needs`)

// libraryText returns the string literals of the packages in the C library, and the names that the public ones export.
func libraryText(t *testing.T) (literals []string, exported map[string]bool) {
	const format = `{{if and .DepOnly .Module .Module.Main}}{{range .GoFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}{{end}}`
	paths, err := exec.Command("go", "list", "-deps", "-f", format).Output()
	require.NoError(t, err)
	exported = map[string]bool{}
	for path := range strings.Lines(string(paths)) {
		file, err := parser.ParseFile(token.NewFileSet(), strings.TrimSpace(path), nil, parser.SkipObjectResolution)
		require.NoError(t, err)
		public := slices.Contains([]string{"dispatch", "shmem", "collective", "balance"}, file.Name.Name)
		for node := range ast.Preorder(file) {
			if name, is := node.(*ast.Ident); is && public && name.IsExported() {
				exported[name.Name] = true
			} else if literal, is := node.(*ast.BasicLit); is && literal.Kind == token.STRING {
				text, _ := strconv.Unquote(literal.Value)
				literals = append(literals, text)
			}
		}
	}
	return literals, exported
}

func wordsIn(t *testing.T, patterns ...string) (all []string) {
	for _, pattern := range patterns {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			all = append(all, regexp.MustCompile(`\w+`).FindAllString(string(text), -1)...)
		}
	}
	return all
}

func TestEveryGoNameInAMessageHasATranslationThatExists(t *testing.T) {
	literals, exported := libraryText(t)
	require.Greater(t, len(literals), 500)
	inC := wordsIn(t, "include/*.h")
	inPython := wordsIn(t, "../../python/moeshmem/[a-z]*.py", "../../python/moeshmem/deep_ep/buffer.py")
	inPython = append(inPython, "float32", "bfloat16", "float16") // these are torch's
	mixedCase := regexp.MustCompile(`\b[A-Z]+[a-z]\w*`)
	for _, text := range literals {
		// A setting's name may be a literal of its own, which a message puts after "Config.".
		if text = strings.ReplaceAll(text, "Config.%s", ""); spellings()["Config."+text] != nil {
			text = "Config." + text
		}
		if onlyInGo.MatchString(text) {
			continue
		}
		for _, name := range mixedCase.FindAllString(goNames().ReplaceAllString(text, ""), -1) {
			assert.False(t, exported[name] && !slices.Contains([]string{"PEs", "NaN", "State"}, name), "add %s to messages.go, for %q", name, text)
		}
		for _, name := range goNames().FindAllString(text, -1) {
			s := spellings()[strings.TrimPrefix(name, "shmem.")]
			for i, translation := range s {
				known := [][]string{inC, inPython}[min(i, 1)]
				// In a phrase, only a word with an underscore is sure to be a name.
				pattern := map[bool]string{false: `\w+`, true: `\w+_\w+`}[strings.Contains(translation, " ")]
				for _, word := range regexp.MustCompile(pattern).FindAllString(translation, -1) {
					isVariable := strings.HasPrefix(word, "MOESHMEM_") && slices.Contains(literals, word)
					assert.True(t, isVariable || slices.Contains(known, word), "%s becomes %s, which does not exist", name, word)
				}
			}
		}
	}
}

func TestTranslations(t *testing.T) {
	for message, wanted := range map[string]spelling{
		"raise shmem.Config.HeapBytes (MOESHMEM_HEAP_SIZE), or lower MaxTokens": {
			"raise config->heap_bytes (MOESHMEM_HEAP_SIZE), or lower max_tokens",
			"raise heap_bytes (MOESHMEM_HEAP_SIZE), or lower max_tokens",
			"raise num_nvl_bytes or num_rdma_bytes, or lower max_tokens",
		},
		"so call Mask and Recover, or start a new job": {
			"so call moeshmem_pe_mask and moeshmem_exchange_recover, or start a new job",
			"so call pe.mask() and exchange.recover(), or start a new job",
			"so restart the job",
		},
		`Rows is "fp8": use layout expert or masked`: {
			"rows is MOESHMEM_ROWS_FP8: use layout MOESHMEM_LAYOUT_EXPERT or MOESHMEM_LAYOUT_MASKED",
			`rows is "fp8": use layout="expert" or "masked"`,
		},
		`"Max \"Rows\"" in /opt/Results/Get.so: Putty`: {`"Max \"Rows\"" in /opt/Results/Get.so: Putty`},
	} {
		for language, text := range wanted {
			assert.Equal(t, text, translate(message, int64(language)))
		}
	}
}

func TestTheLogOfFailStreamIsTranslated(t *testing.T) {
	t.Setenv("MOESHMEM_LOG", "")
	assert.Nil(t, logger(false, nil))
	var log strings.Builder
	logger(true, &log).Error("a kernel gave up", "error", errors.New("raise Config.MaxTokens"))
	assert.Contains(t, log.String(), "raise config->max_tokens")
}

// Tests cannot name C's types, so this one makes the structures by reflection.
func TestEveryFieldOfAConfigReachesGo(t *testing.T) {
	for _, convert := range []any{exchangeConfig, communicatorConfig, balanceConfig, peConfig} {
		kind := reflect.TypeOf(convert).In(0).Elem()
		with := func(field int) []any {
			c := reflect.New(kind)
			values := unsafe.Slice((*uint64)(c.UnsafePointer()), kind.NumField())
			values[field], values[0] = 1, uint64(kind.Size())
			results := reflect.ValueOf(convert).Call([]reflect.Value{c})
			return []any{results[0].Interface(), results[1].Interface()}
		}
		for i := 1; i < kind.NumField(); i++ {
			if field := kind.Field(i); field.Type.Kind() == reflect.Int64 {
				assert.NotEqual(t, with(0), with(i), "%v: Go ignores %s", kind, field.Name)
			}
		}
	}
}
