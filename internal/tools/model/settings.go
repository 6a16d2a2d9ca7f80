package model

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// settings holds the values of a configuration, and the first error in reading
// them. Each reader takes a key's spellings, and the value to return if none is set.
type settings struct {
	values map[string]any
	err    error
}

// overlay takes in a configuration, and lets a language model's section override what surrounds it.
func (s *settings) overlay(values map[string]any) {
	// A section that is no model of its own, such as DBRX's, has an empty model_type.
	isSet := func(key string) bool { return values[key] != nil && (key != "model_type" || values[key] != "") }
	for _, spellings := range [][]string{hiddenKeys, expertKeys, topKKeys, layerKeys} {
		if slices.ContainsFunc(spellings, isSet) {
			for _, key := range spellings {
				delete(s.values, key)
			}
		}
	}
	for key, value := range values {
		if isSet(key) {
			s.values[key] = value
		} else if slices.Contains(offWhenNull, key) {
			s.values[key] = 0
		}
	}
	for _, key := range sectionKeys {
		if section, ok := values[key].(map[string]any); ok {
			s.overlay(section)
		}
	}
}

// key returns the first of the keys that is set, or "".
func (s *settings) key(keys ...string) string {
	for _, key := range keys {
		if s.values[key] != nil {
			return key
		}
	}
	return ""
}

// text spells a value in lower case, so that 8 and "8" read alike; "" if unset.
func (s *settings) text(key string) string {
	if key == "" || s.values[key] == nil {
		return ""
	}
	spell := func(value any) string { return strings.ToLower(strings.TrimSpace(fmt.Sprint(value))) }
	// Some families repeat a setting for each layer.
	if each, _ := s.values[key].([]any); len(each) > 0 {
		if first := spell(each[0]); !slices.ContainsFunc(each, func(value any) bool { return spell(value) != first }) {
			return first
		}
	}
	return spell(s.values[key])
}

// read parses every spelling that is set, and demands that they agree.
func read[T comparable](s *settings, keys []string, value T, want string, parse func(string) (T, bool)) T {
	first := s.key(keys...)
	for _, key := range keys {
		if s.values[key] == nil {
			continue
		}
		switch parsed, ok := parse(s.text(key)); {
		case !ok:
			s.fail("%s is %.40q; set it to %s", key, s.text(key), want)
		case key == first:
			value = parsed
		case parsed != value:
			s.fail("%s is %s but %s, which means the same, is %s; make them equal, or remove one", first, s.text(first), key, s.text(key))
		}
	}
	return value
}

func (s *settings) count(unset int, keys ...string) int {
	return read(s, keys, unset, "a whole number, not negative", func(text string) (int, bool) {
		x, err := strconv.ParseFloat(text, 64)
		return int(x), err == nil && x == math.Trunc(x) && x >= 0 && x <= math.MaxInt32
	})
}

func (s *settings) number(unset float64, keys ...string) float64 {
	return read(s, keys, unset, "a finite number, not negative", func(text string) (float64, bool) {
		x, err := strconv.ParseFloat(text, 64)
		return x, err == nil && x >= 0 && x <= math.MaxFloat32
	})
}

func (s *settings) flag(unset bool, keys ...string) bool {
	return read(s, keys, unset, "true or false", func(text string) (bool, bool) {
		on, err := strconv.ParseBool(text)
		return on, err == nil
	})
}

func (s *settings) fail(format string, args ...any) {
	s.err = cmp.Or(s.err, fmt.Errorf(format, args...))
}
