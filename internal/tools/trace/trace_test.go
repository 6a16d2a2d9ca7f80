package trace

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"

	pickle "github.com/kisielk/og-rek"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/testing/need"
	"github.com/moeshmem/moeshmem/internal/tools/npy"
)

const (
	header = "step,layer,slot,expert,weight\n"
	rows   = "2,0,0,8,1\n2,1,0,3,0.75\n2,1,1,1,0.25\n10,1,0,5,0.5\n11,0,0,2,1\n"
)

// save gives the file a name that hints at no format.
func save(t testing.TB, contents string) string {
	path := filepath.Join(t.TempDir(), "recorded")
	require.NoError(t, os.WriteFile(path, []byte(contents), 0o644))
	return path
}

func mustParse(t *testing.T, contents string, o Options) *Routing {
	r, err := parse([]byte(contents), o)
	require.NoError(t, err)
	return r
}

func asNPY(t testing.TB, ids []int32, shape ...int) string {
	path := save(t, "")
	require.NoError(t, npy.Write(path, ids, shape...))
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func asGzip(t testing.TB, contents string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write([]byte(contents))
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return packed.String()
}

func asUTF16(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

// weightedForms all say the same of layer 1.
func weightedForms(t testing.TB) map[string]string {
	clean := header + rows
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	return map[string]string{
		"clean":                     clean,
		"UTF-8 mark":                "\ufeff\"step\"" + clean[4:],
		"UTF-16LE":                  asUTF16(binary.LittleEndian, clean),
		"UTF-16BE in gzip":          asGzip(t, asUTF16(binary.BigEndian, clean)),
		"CRLF":                      with("\n", "\r\n"),
		"other names":               "step,moe_layer,slot,expert,topk_weight\n" + rows,
		"a sure name beside others": "layer_num,block,prob,score," + header + "7,7,7,7," + strings.ReplaceAll(rows[:len(rows)-1], "\n", "\n7,7,7,7,"),
		"log": `{"Layer_Num": 1, "topk_ids": [3, 1], "topk_weights": [0.75, 0.25], "score": 1}` + "\n" +
			`{"layer": 0, "topk_ids": [8], "weights": [1]} {"layer": 1, "topk_ids": [[5]], "weights": [[0.5]]}`,
		"decimal commas":       with(",", ";", ".", ","),
		"tabs":                 with(",", "\t\t"),
		"quoted":               strings.TrimSuffix(`"`+with(",", `", "`, ".", ",", "\n", "\"\n\""), `"`),
		"header spelling":      "Token, Layer_Idx ,SLOT, Expert ID,Weights\n" + rows,
		"header comment":       "# " + clean,
		"described header":     "# by step, step, expert\n" + clean,
		"blank rows":           with("\n", ",,\n\n , ,\n"),
		"titles":               "[Run 3] of the \"expert\" trace\nsep=,\n" + clean + "# the \"end\n\"# a, b\",,\n",
		"joined files":         header + "11,0,0,2,1\n10,1,0,5,0.5\n" + header + "2,1,1,1,0.25\n2,0,0,8,1\n2,1,0,3,0.75",
		"numpy.savetxt":        "# " + with(",", " "),
		"joined savetxt files": "# " + header + rows[:10] + "# " + header + rows[10:],
		"title like a header":  "Token experts\n" + clean,
		"aligned":              "expert by step\n" + with(",", "   ", "\n", " \r\n "),
		"JSON from Python": `{"layers": [[8], [3, 1]], "weights": [[1], [0.75, 0.25]], "loss": -Infinity,} // first` + "\n" +
			`{"layers": [[], [5, -1,]], "weights": [[], [0.5, NaN]]}`,
		"floats":         header + "2.0,0,0,8e0,1\n2,1.00,0,3.0,7.5e-1\n2,1,1,1,.25\n10,1,0,5,0.5\n10,1,1,\u22121,\n",
		"turns, no slot": "weight,expert,token,layer,step,turn\n0.5,5,\"a\n,\",1,0,1\n0.75,3,b,1,7,0\n1,8,b,0,7,0\n0.25,1,b,1,7,0\n",
		"JSON Lines": `{"tok": 10, "layers": [[], [5]], "weights": [[], [0.5]]}` + "\r\n\r\n# note\n" +
			`{"Tok": "2", "layers": [[8], [3.0, 1]], "weights": [[1], [0.75, 0.25]], "text": "a"}`,
		"JSON array": "[\n{\"layers\": [[8],\n[3, 1]], \"weights\": [[1], [0.75, 0.25]]},\n" +
			`{"layers": [null, [5]], "weights": [null, [0.5]]}, {"layers": [[2]], "weights": [[1]]}]`,
	}
}

func TestFormsReadAlike(t *testing.T) {
	want := &Routing{Layer: 1, Tokens: 2, TopK: 2, IDs: []int32{3, 1, 5, -1}, Weights: []float32{0.75, 0.25, 0.5, 0}, Experts: 9}
	check := func(forms map[string]string) {
		for name, contents := range forms {
			got, err := Read(save(t, contents), Options{Layer: new(1), Experts: 6}) // layer 0 has an id past 6
			assert.NoError(t, err, name)
			assert.Equal(t, want, got, name)
		}
	}
	check(weightedForms(t))
	want.Weights = []float32{0.5, 0.5, 0.5, 0}
	array := asNPY(t, []int32{8, 0, 3, 1, 0, 0, 5, -1}, 2, 2, 2)
	check(map[string]string{
		"JSON Lines":   `{"step": 1, "layers": [[8], [5]]}` + "\n" + `{"step": 0, "layers": [[0], [3, 1]]}`,
		"declared CSV": "\"# a=1 n_expert_used=2 n_expert=9\";;\ntok;layer;expert\n0;1;3\n0;1;1\n1;1;5\n",
	})
	want.Assumed = "shape [2 2 2] has the tokens first"
	check(map[string]string{"npy": array, "npy in gzip": asGzip(t, array)})
}

func TestFileWithoutLayersIsLayerZero(t *testing.T) {
	for _, contents := range []string{asNPY(t, []int32{4, 2}, 2, 1), "step,expert\n0,4\n1,2\n"} {
		assert.Equal(t, &Routing{Tokens: 2, TopK: 1, IDs: []int32{4, 2}, Weights: []float32{1, 1}, Experts: 5}, mustParse(t, contents, Options{}))
	}
}

func TestOneExpertMayTakeEveryToken(t *testing.T) {
	for _, contents := range []string{asNPY(t, []int32{0, 0}, 2, 1), "step,layer,expert,weight\n0,0,0,1\n1,0,0,1\n0,1,5,1\n"} {
		assert.Equal(t, []int32{0, 0}, mustParse(t, contents, Options{}).IDs)
	}
}

// badFiles maps a part of each message to a file that earns it, for layer 0 and 64 experts.
func badFiles(t testing.TB) map[string]string {
	const token = `{"tok": 0, "layers": [[1]]}` + "\n"
	return map[string]string{
		"is empty":                                 " \n",
		"damaged zip archive":                      "PK\x03\x04",
		`line 1 is "\x00\x01"`:                     "\x00\x01",
		"end in CR alone":                          strings.ReplaceAll(header+rows, "\n", "\r"),
		`line 2: step is "\ufeffstep"`:             header + "\ufeff" + header + rows,
		"line 8: the row that starts with \"```\"": "```\n" + header + rows + "```",
		"damaged gzip":                             asGzip(t, header+rows)[:30],
		"routes no token":                          header,
		`line 1 is "0,0,1"`:                        "0,0,1\n",

		"no layer 0; set -layer to one that routes: 1-2, 7":           header + "0,1,0,1,1\n0,2,0,1,1\n0,7,0,1,1\n",
		"line 4: expert id 64 is out of range for 64 experts":         "title\n" + header + "\n0,0,0,64,1\n",
		"line 2: expert id -2 is negative":                            header + "0,0,0,-2,1\n",
		"line 2: expert id 4096 is past the limit":                    header + "0,1,0,4096,1\n",
		"line 2: layer 4096 is out of range":                          header + "0,4096,0,1,1\n",
		"line 3: expert id 8 is not below the file's n_expert=8":      "# n_expert=8\n" + header + rows,
		`line 1: n_expert is "5000"`:                                  "# n_expert=5000\n" + header + rows,
		"line 2: n_expert=9 contradicts n_expert=10":                  "# n_expert=10\n# n_expert=9\n" + header + rows,
		"line 7: token 2, layer 0, slot 0 is a duplicate of line 2":   header + rows + rows,
		"line 34: token 0 has 33 experts in layer 0, past the top-k ": "step,expert\n0,1\n" + strings.Repeat("0,-1\n", 32),
		"line 4: token 0 has expert 3 in layer 0 on line 2 too":       "request,step,expert\na,0,3\na,0,4\nb,0,3\nb,0,5\n",
		`line 2: experts is the list "[1, 2]"`:                        "step,experts\n0,\"[1, 2]\"\n",
		"line 1 is a row above the header on line 6":                  rows + header + "12,0,0,1,1\n",
		"limit of the first 10000":                                    strings.Repeat("#\n", maxTitleLines) + header + rows,
		"no line is a CSV header":                                     "# the step and expert\n1 2 3 4\n",
		`line 2: weight is "NaN"`:                                     header + "0,0,0,1,NaN\n",
		`line 2: weight is "1e39"`:                                    header + "0,0,0,1,1e39\n",
		`line 2: expert is "1.5"`:                                     header + "0,0,0,1.5,1\n",
		`line 2: step is "1.000", which may`:                          header + "1.000,0,0,1,1\n",
		`line 2: the first cell is "#N/A"`:                            header + "#N/A,0,0,1,1\n" + rows,
		"line 2: the row has 6 cells and the header has 5":            header + "0,0,0,1,0,5\n",
		"has 3 of the header's 5 cells":                               header + "0,0,0",
		"line 2: extraneous or missing \"":                            header + "0,0,0,1,\"1\n" + rows,
		`line 1: column "Tok" means the same as "step"`:               "step,Tok,expert\n0,0,0\n",

		`line 1: column "blockIdx" might be the layer`:     "step,blockIdx,expert\n0,0,1\n",
		`line 1: column "score" might be the weight`:       "step,expert,score\n0,1,1\n",
		`line 1: column "router_prob" might be the weight`: "step,expert,router_prob\n0,1,1\n",
		`line 1: "layer_name" might be the layer`:          `{"layer_name": "mlp.3", "topk_ids": [1]}`,
		`line 1: "scores" might be the weight`:             `{"layers": [[1]], "scores": [[1]]}`,

		`line 2: only some tokens have "layer"`:                                 `{"layer": 0, "topk_ids": [1]}` + "\n" + `{"topk_ids": [1]}`,
		"could hold a token's layers or a layer's tokens":                       `{"topk_ids": [[1], [2]]}`,
		"line 2: this object has \"topk_ids\"":                                  token + `{"topk_ids": [1]}`,
		"--enable-return-routed-experts":                                        `{"choices": [{"routed_experts": null}]}`,
		"routed_experts: illegal base64":                                        `{"routed_experts": "AQAA...AAAA"}`,
		"neither a .npy array nor 32-bit ids":                                   `{"routed_experts": "AQAA"}`,
		"line 2: routed_experts: a token's ids have shape [1 2] here and [1 1]": `{"routed_experts": [[[1]]]}` + "\n" + `{"routed_experts": [[[1, 2]]]}`,
		"list [1 0] holds 1 ids and the first holds 2":                          "[[[1, 2]], [[1]]]",
		"list 1 holds 2 lists and the first holds 1":                            "[[[1]], [[1], [2]]]",
		"nested 4 deep":                     "[[[[1]]]]",
		"unexpected number among the lists": "[[1], 2]",
		"line 2: each list could be":        "[[1], [2]]\n[[1], [2]]",

		"torch.save did not write":        asZip(t, map[string]string{"ids.npy": ""}),
		"recorder-mode per_token":         asTorch(t, map[any]any{"logical_count": 1}),
		"not a tensor of signed integers": asTorch(t, tensor("FloatStorage", "0", 0, pickle.Tuple{1, 1}, pickle.Tuple{1, 1}), "1234"),
		"does not fit 2 elements":         asTorch(t, tensor("ByteStorage", "0", 0, pickle.Tuple{2, 1}, pickle.Tuple{2, 1}), "12"),

		"line 3: broken JSON":                          token + "\n" + token[:12],
		`line 2: "layers" is missing`:                  token + `{"tok": 1}`,
		`line 2: only some tokens have "tok"`:          token + `{"layers": [[1]]}`,
		`line 2: only some tokens have "weights"`:      token + `{"tok": 1, "layers": [[1]], "weights": [[1]]}`,
		"differ in shape":                              `{"layers": [[1, 2]], "weights": [[1]]}`,
		"line 1: unexpected number in layers":          `{"layers": [1, 2]}`,
		`line 1: layer 0, slot 1: expert id is "null"`: `{"layers": [[1, null]]}`,
		`line 1: layer 0, slot 0: weight is "NaN"`:     `{"layers": [[1]], "weights": [[NaN]]}`,
		"slot 0 is a duplicate of line 1":              token + token,

		"token 1, layer 0, slot 2: expert id 70": asNPY(t, []int32{0, 0, 0, 0, 0, 70}, 2, 3),
		"has shape [1 1 1 2]":                    asNPY(t, []int32{0, 1}, 1, 1, 1, 2),
		"every id is 0 or -1":                    asNPY(t, make([]int32, 4), 2, 2),
		"has shape [1099511627776 0]":            asNPY(t, nil, 1<<40, 0),
		"shape [1 4097 1] gives 4097 layers":     `{"routed_experts": ` + asBase64(asNPY(t, make([]int32, 4097), 1, 4097, 1)) + "}",
		"shape [1 33] gives 33 experts":          asNPY(t, make([]int32, 33), 1, 33),
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	for want, contents := range badFiles(t) {
		path := save(t, contents)
		_, err := Read(path, Options{Layer: new(0), Experts: 64})
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, path+": ", want)
	}
	_, err := Read(filepath.Join(t.TempDir(), "absent"), Options{})
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestSizeLimits(t *testing.T) {
	const limit = 1 << 20
	full := strings.Repeat("a", limit)
	for _, contents := range []string{full, asGzip(t, full)} {
		data, err := load(save(t, contents), limit)
		require.NoError(t, err)
		assert.Equal(t, limit, len(data))
	}
	for _, contents := range []string{full + "a", asGzip(t, full+"a")} {
		_, err := load(save(t, contents), limit)
		assert.ErrorContains(t, err, "limit of 1 MiB")
	}
	for _, start := range []string{header, `{"layers": `} {
		_, err := parse([]byte(start+strings.Repeat("1", maxRecordBytes+1)+"}"), Options{})
		assert.ErrorContains(t, err, "longer than the limit of 4 MiB")
	}
	err := eachValue([]byte(`"`+full+`"`), objectGap, limit, func(string, int) error { return nil })
	assert.ErrorContains(t, err, "longer than the limit of 1 MiB")

	// One wide token makes every other as wide.
	c := &collector{}
	for i := range int64(maxLayerSlots/maxTopK + maxTopK) {
		require.NoError(t, c.add(0, pick{token: max(i, maxTopK-1), slot: i, expert: 1}))
	}
	_, err = c.routing()
	assert.ErrorIs(t, err, errTooManySlots)
}

// These files have the formats and about the size of the recorded traces.
func TestTheLastLayerOfALongTrace(t *testing.T) {
	const tokens, layers = 300, 48
	var ids, last []int32
	csv, json := []byte(header), []byte{}
	for token := range int32(tokens) {
		for layer := range int32(layers) {
			a, b := token*layer%127, int32(127)
			ids, csv = append(ids, a, b), fmt.Appendf(csv, "%d,%d,0,%d,0.5\n%[1]d,%[2]d,1,%[4]d,0.5\n", token, layer, a, b)
		}
		last = append(last, ids[len(ids)-2:]...)
		lists := fmt.Sprint(slices.Collect(slices.Chunk(ids[len(ids)-2*layers:], 2)))
		json = fmt.Appendf(json, "{\"layers\": %s}\n", strings.ReplaceAll(lists, " ", ","))
	}
	want := &Routing{Layer: layers - 1, Tokens: tokens, TopK: 2, IDs: last, Weights: slices.Repeat([]float32{0.5}, 2*tokens), Experts: 128}
	for _, contents := range []string{asNPY(t, ids, tokens, layers, 2), string(csv), string(json)} {
		assert.Equal(t, want, mustParse(t, contents, Options{Layer: &want.Layer, Layers: layers}))
	}
}

func TestRecordedTraces(t *testing.T) {
	for _, c := range []struct {
		file                         string
		layer, tokens, topK, experts int
		lastIDs                      []int32
		lastWeight                   float32
	}{
		{"deepseek-v2-lite.npy", 0, 8222, 6, 64, []int32{6, 31, 44, 45, 47, 54}, 1.0 / 6},
		{"kimi-linear-48b.jsonl", 25, 300, 8, 256, []int32{48, 111, 126, 152, 160, 220, 229, 237}, 1.0 / 8},
		{"qwen3-30b-a3b.csv", 47, 129, 6, 128, []int32{73, 105, 20, 57, 9, 126}, 0.0559865},
		{"gpt-oss-120b.csv", 34, 149, 2, 128, []int32{21, 73}, 0.452267},
	} {
		t.Run(c.file, func(t *testing.T) {
			r, err := Read(need.SharedData(t, "traces", c.file), Options{Layer: &c.layer})
			require.NoError(t, err)
			assert.Equal(t, []int{c.tokens, c.topK, c.experts}, []int{r.Tokens, r.TopK, r.Experts})
			assert.Equal(t, c.lastIDs, r.IDs[len(r.IDs)-r.TopK:])
			assert.Equal(t, c.lastWeight, r.Weights[len(r.Weights)-1])
		})
	}
}

// requireUsable checks what callers index and multiply by without a check of their own.
func requireUsable(t *testing.T, r *Routing) {
	require.True(t, r.Tokens > 0 && r.TopK > 0 && r.TopK <= maxTopK && r.Experts > 0 && r.Experts <= maxExperts, "%+v", r)
	require.Len(t, r.IDs, r.Tokens*r.TopK)
	require.Len(t, r.Weights, len(r.IDs))
	for i, id := range r.IDs {
		require.True(t, id >= padding && int(id) < r.Experts, "id %d of %d experts", id, r.Experts)
		require.True(t, math.Abs(float64(r.Weights[i])) <= math.MaxFloat32, "weight %g", r.Weights[i])
	}
}

// FuzzText covers CSV and JSON: whatever is read reads the same once Windows has saved it.
func FuzzText(f *testing.F) {
	for layer, files := range []map[string]string{badFiles(f), weightedForms(f), servedForms(f, record(12, 5, 1, 0))} {
		for _, contents := range files {
			if len(contents) < 2<<10 { // long seeds slow the fuzzer
				f.Add([]byte(contents), uint8(layer))
			}
		}
	}
	f.Fuzz(func(t *testing.T, data []byte, layer uint8) {
		o := Options{Layer: new(int(layer)), Layers: 5, TopK: servedTopK}
		r, err := parse(data, o)
		if err != nil {
			return
		}
		requireUsable(t, r)
		if !utf8.Valid(data) || bytes.HasPrefix(data, []byte(zipMagic)) || bytes.ContainsAny(data, "\r\ufeff") {
			return
		}
		saved := asUTF16(binary.LittleEndian, string(bytes.ReplaceAll(data, []byte("\n"), []byte("\r\n"))))
		again, err := parse([]byte(saved), o)
		require.NoError(t, err)
		require.Equal(t, r, again)
	})
}

// FuzzNPY takes the header's parts one by one, since a changed file seldom keeps
// its lengths right. Damage to the rest of the header comes from the last argument.
func FuzzNPY(f *testing.F) {
	f.Add("|u1", false, "2, 2, 2", []byte{8, 0, 3, 1, 0, 0, 5, 255}, uint8(1), []byte{})
	f.Add(">i2", true, "2L, 1L", []byte{0, 7, 255, 255}, uint8(0), []byte{})
	f.Add("<u8", false, "1, 1", bytes.Repeat([]byte{255}, 8), uint8(0), []byte{})
	f.Add("<i4", false, "4294967296, 4294967296", []byte{}, uint8(0), []byte{})
	f.Add("<f4", false, "1,", []byte("1234"), uint8(0), []byte{3, 0, 255})
	f.Fuzz(func(t *testing.T, kind string, fortran bool, shape string, elements []byte, layer uint8, damage []byte) {
		order := map[bool]string{false: "False", true: "True"}[fortran]
		header := "{'descr': '" + kind + "', 'fortran_order': " + order + ", 'shape': (" + shape + "), }\n"
		file := binary.LittleEndian.AppendUint16([]byte(npy.Magic+"\x01\x00"), uint16(len(header)))
		file = append(append(file, header...), elements...)
		for i := range min(len(damage), len(file)-len(npy.Magic)) {
			file[len(npy.Magic)+i] ^= damage[i]
		}
		if r, err := parse(file, Options{Layer: new(int(layer))}); err == nil {
			requireUsable(t, r)
			require.LessOrEqual(t, len(r.IDs), len(file), "every id takes a byte or more")
		}
	})
}
