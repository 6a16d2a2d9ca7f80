package main

import (
	"bytes"
	"fmt"
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

const integerTypes = `using u8 = unsigned char;
using u32 = unsigned int;
using u64 = unsigned long long;
using i32 = int;
using i64 = long long;
`

var (
	sizes   = types.SizesFor("gc", "amd64")
	scalars = map[string]string{"uint8": "u8", "uint32": "u32", "uint64": "u64", "int32": "i32", "int64": "i64"}
	newWord = regexp.MustCompile(`([a-z])([A-Z])`)
)

const includeBase = "#include \"moeshmem/abi.h\"\n\n"

// sources pairs each Go file with its header, which is named from the module's root.
var sources = []struct{ file, header, includes, prelude string }{
	{"pe.go", "kernels/include/moeshmem/abi.h", "", integerTypes},
	{"slot.go", "kernels/src/moe/slot_abi.h", includeBase, ""},
	{"dispatch.go", "kernels/src/moe/dispatch_abi.h", "#include \"slot_abi.h\"\n\n", ""},
	{"arrange.go", "kernels/src/moe/arrange_abi.h", "#include \"dispatch_abi.h\"\n\n", ""},
	{"internode.go", "kernels/src/moe/internode_abi.h", "#include \"dispatch_abi.h\"\n\n", ""},
	{"row_tiles.go", "kernels/include/moeshmem/row_tiles_abi.h", includeBase, ""},
	{"tiled.go", "kernels/src/moe/tiled_abi.h", "#include \"dispatch_abi.h\"\n#include \"moeshmem/row_tiles_abi.h\"\n\n", ""},
	{"network.go", "kernels/src/network_abi.h", includeBase, ""},
	{"collective.go", "shmem/collective/src/collective_abi.h", includeBase, ""},
	{"transfers.go", "shmem/collective/src/transfers_abi.h", "#include \"collective_abi.h\"\n\n", ""},
	{"triton.go", "python/moeshmem/triton/src/triton_abi.h", includeBase, ""},
	{"baseline.go", "bench/src/baseline_abi.h", includeBase, ""},
	{"soak.go", "internal/tools/soak/src/soak_abi.h", includeBase, ""},
	{"probe.go", "internal/testing/probe/src/probe_abi.h", includeBase, ""},
	{"experts_probe.go", "internal/testing/probe/src/experts_abi.h", "#include \"moeshmem/row_tiles_abi.h\"\n\n", ""},
	{"team_probe.go", "internal/testing/probe/src/teams_abi.h", includeBase, ""},
}

// render returns the text of each header, by path, for the module at root.
func render(root string) (map[string][]byte, error) {
	positions := token.NewFileSet()
	var files []*ast.File
	for _, source := range sources {
		file, err := parser.ParseFile(positions, filepath.Join(root, "internal/abi", source.file), nil, 0)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	pkg, err := new(types.Config).Check("abi", positions, files, nil)
	if err != nil {
		return nil, err
	}
	var objects []types.Object
	for _, name := range pkg.Scope().Names() {
		objects = append(objects, pkg.Scope().Lookup(name))
	}
	slices.SortFunc(objects, func(a, b types.Object) int { return int(a.Pos() - b.Pos()) })

	headers := map[string][]byte{}
	for _, source := range sources {
		var out bytes.Buffer
		fmt.Fprintf(&out, "// Code generated from internal/abi/%s, which explains each name. DO NOT EDIT.\n", source.file)
		fmt.Fprintf(&out, "// clang-format off\n#pragma once\n\n%snamespace moeshmem {\n\n%s", source.includes, source.prelude)
		for _, object := range objects {
			if filepath.Base(positions.Position(object.Pos()).Filename) != source.file {
				continue
			}
			if c, ok := object.(*types.Const); ok {
				renderConstant(&out, c)
			} else {
				renderStruct(&out, object.Name(), object.Type().Underlying().(*types.Struct))
			}
		}
		out.WriteString("\n}  // namespace moeshmem\n")
		headers[filepath.Join(root, source.header)] = out.Bytes()
	}
	return headers, nil
}

func renderConstant(out *bytes.Buffer, c *types.Const) {
	kind := "u32"
	if constant.BitLen(c.Val()) > 32 {
		kind = "u64"
	}
	fmt.Fprintf(out, "constexpr %s k%s = %s;\n", kind, c.Name(), c.Val())
}

// renderStruct declares a structure and asserts that C++ lays it out as Go does.
func renderStruct(out *bytes.Buffer, name string, layout *types.Struct) {
	fields := slices.Collect(layout.Fields())
	offsets := sizes.Offsetsof(fields)
	var checks bytes.Buffer
	fmt.Fprintf(out, "\nstruct %s {\n", name)
	for i, field := range fields {
		member := strings.ToLower(newWord.ReplaceAllString(field.Name(), "${1}_${2}"))
		if member == "_" {
			member = "padding"
		}
		element, dimensions := field.Type(), ""
		for array, ok := element.(*types.Array); ok; array, ok = element.(*types.Array) {
			element, dimensions = array.Elem(), fmt.Sprintf("%s[%d]", dimensions, array.Len())
		}
		kind := reflect.StructTag(layout.Tag(i)).Get("c")
		if named, ok := element.(*types.Named); ok {
			kind = named.Obj().Name()
		} else if kind == "" {
			kind = scalars[element.String()]
		}
		fmt.Fprintf(out, "  %s %s%s;\n", kind, member, dimensions)
		fmt.Fprintf(&checks, "static_assert(__builtin_offsetof(%s, %s) == %d);\n", name, member, offsets[i])
	}
	fmt.Fprintf(out, "};\nstatic_assert(sizeof(%s) == %d);\n%s", name, sizes.Sizeof(layout), &checks)
}
