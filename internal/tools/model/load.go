package model

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/moeshmem/moeshmem/internal/tools/textfile"
)

const (
	configName     = "config.json"
	paramsName     = "params.json" // Mistral's
	maxConfigBytes = 64 << 20      // quantised models list every tensor, in a few MiB
	configAdvice   = "give the " + configName + " of an MoE model"
)

// Load returns the preset of that name, or else the model that a configuration
// in Hugging Face's, Mistral's or DeepSeek's format describes, given the file or its folder.
func Load(nameOrPath string) (Model, error) {
	if m, ok := findPreset(nameOrPath); ok {
		return m, nil
	}
	path := nameOrPath
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return Model{}, fmt.Errorf("model %q is neither a file nor a preset; give the path of a %s, or one of %s",
			nameOrPath, configName, strings.Join(Presets(), ", "))
	} else if err == nil && info.IsDir() {
		path = configIn(path)
	}
	data, err := textfile.Read(path, maxConfigBytes, fmt.Errorf("the file exceeds the limit of %d MiB", maxConfigBytes>>20))
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	if err != nil {
		return Model{}, fmt.Errorf("%s: %w; %s", path, err, configAdvice)
	}
	m, err := parse(data)
	if err != nil {
		return Model{}, fmt.Errorf("%s: %w", path, err)
	}
	m.Name = nameFromPath(path)
	return m, nil
}

// configIn prefers Hugging Face's file to Mistral's.
func configIn(folder string) string {
	for _, name := range []string{configName, paramsName} {
		if _, err := os.Stat(filepath.Join(folder, name)); err == nil {
			return filepath.Join(folder, name)
		}
	}
	return filepath.Join(folder, configName)
}

func parse(data []byte) (Model, error) {
	text, err := textfile.Decode(data)
	if err != nil {
		return Model{}, fmt.Errorf("%w; %s", err, configAdvice)
	}
	if text = textfile.StrictJSON(text); len(bytes.TrimSpace(text)) == 0 {
		return Model{}, errors.New("the file is empty; download it again")
	}
	var values map[string]any
	err = json.Unmarshal(text, &values)
	if broken, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(text[:max(broken.Offset-1, 0)], []byte("\n"))
		return Model{}, fmt.Errorf("line %d: broken JSON (%w); correct it, or download the file again as plain UTF-8", line, err)
	} else if err != nil {
		return Model{}, fmt.Errorf("not a JSON object of settings (%w); %s", err, configAdvice)
	}
	return fromConfig(values)
}

// nameFromPath is the file's name or, where that says nothing, its folder's.
func nameFromPath(path string) string {
	if absolute, err := filepath.Abs(path); err == nil && (filepath.Base(path) == configName || filepath.Base(path) == paramsName) {
		return filepath.Base(filepath.Dir(absolute))
	}
	return strings.TrimSuffix(filepath.Base(path), ".json")
}
