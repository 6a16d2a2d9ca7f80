package model

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	configName     = "config.json"
	maxConfigBytes = 64 << 20 // quantised models list every tensor, in a few MiB
)

// infinity is not JSON, but Python writes it in the time_step_limit of Mamba hybrids.
var infinity = regexp.MustCompile(`(,\s*)Infinity(\s*\])`)

// Load returns the preset of that name, or else the model that a Hugging Face
// config.json describes, given the file or its folder.
func Load(nameOrPath string) (Model, error) {
	if m, ok := findPreset(nameOrPath); ok {
		return m, nil
	}
	path := nameOrPath
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return Model{}, fmt.Errorf("model %q is neither a file nor a preset; give the path of a %s, or one of %s",
			nameOrPath, configName, strings.Join(Presets(), ", "))
	} else if err == nil && info.IsDir() {
		path = filepath.Join(path, configName)
	}
	values, err := readObject(path)
	if err != nil {
		return Model{}, fmt.Errorf("%s: %w", path, err)
	}
	m, err := fromConfig(values)
	if err != nil {
		return Model{}, fmt.Errorf("%s: %w", path, err)
	}
	m.Name = nameFromPath(path)
	return m, nil
}

func readObject(path string) (map[string]any, error) {
	const cure = "give the " + configName + " of an MoE model"
	text, err := readText(path, maxConfigBytes+1)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	if err != nil {
		return nil, fmt.Errorf("%w; %s", err, cure)
	}
	if len(text) > maxConfigBytes {
		return nil, fmt.Errorf("the file exceeds the limit of %d MiB; %s", maxConfigBytes>>20, cure)
	}
	text = infinity.ReplaceAll(text, []byte(`${1}null${2}`))
	var values map[string]any
	err = json.Unmarshal(text, &values)
	if broken, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(text[:max(broken.Offset-1, 0)], []byte("\n"))
		return nil, fmt.Errorf("line %d: broken JSON (%w); correct it, or download the file again", line, err)
	} else if err != nil {
		return nil, fmt.Errorf("not a JSON object of settings (%w); %s", err, cure)
	}
	return values, nil
}

// readText decodes up to limit bytes of UTF-8 or, after a byte-order mark, of UTF-16.
func readText(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), limit))
}

// nameFromPath is the file's name or, where that says nothing, its folder's.
func nameFromPath(path string) string {
	if absolute, err := filepath.Abs(path); err == nil && filepath.Base(path) == configName {
		return filepath.Base(filepath.Dir(absolute))
	}
	return strings.TrimSuffix(filepath.Base(path), ".json")
}
