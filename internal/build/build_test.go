package build

import (
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestDescribe(t *testing.T) {
	const checksum = " (device code cbf43926)" // the standard check value of CRC-32
	for want, info := range map[string]*debug.BuildInfo{
		"v1.2.3": {Main: debug.Module{Path: module, Version: "v1.2.3"}},
		"v0.4.0": {Main: debug.Module{Path: "app", Version: "v7.0.0"}, Deps: []*debug.Module{{Path: module, Version: "v0.4.0"}}},

		"an unreleased version": {Main: debug.Module{Path: module, Version: "v0.0.0-20260101000000-0123456789ab+dirty"}},
	} {
		assert.Equal(t, want+checksum, describe(info, []byte("123456789")))
	}
	assert.NotEqual(t, describe(nil, nil), Describe(), "the device code was not found")
}
