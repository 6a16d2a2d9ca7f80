package trace

import (
	"archive/zip"
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	pickle "github.com/kisielk/og-rek"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const servedExperts, servedTopK = 16, 3

// A recording is ids[token][layer][slot], or ids[layer][token][slot] once transposed.
type recording [][][]int32

// record draws distinct experts for each token, and fills the first dense layers with filler.
func record(tokens, layers, dense int, filler int32) recording {
	random, ids := rand.New(rand.NewPCG(1, 2)), make(recording, tokens)
	for token := range ids {
		for layer := range layers {
			row := slices.Repeat([]int32{filler}, servedTopK)
			for slot, expert := range random.Perm(servedExperts)[:servedTopK] {
				if layer >= dense {
					row[slot] = int32(expert)
				}
			}
			ids[token] = append(ids[token], row)
		}
	}
	return ids
}

func (r recording) transposed() recording {
	swapped := make(recording, len(r[0]))
	for _, rows := range r {
		for i, row := range rows {
			swapped[i] = append(swapped[i], row)
		}
	}
	return swapped
}

func (r recording) flat() []int32           { return slices.Concat(slices.Concat(r...)...) }
func (r recording) layer(i int) []int32     { return slices.Concat(r.transposed()[i]...) }
func (r recording) npy(t testing.TB) string { return asNPY(t, r.flat(), len(r), len(r[0]), servedTopK) }

func (r recording) bare() string {
	data, _ := binary.Append(nil, binary.LittleEndian, r.flat())
	return string(data)
}

func asJSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func asBase64(data string) string { return `"` + base64.StdEncoding.EncodeToString([]byte(data)) + `"` }

// tensor is how torch.save pickles one whose storage is the member data/name.
func tensor(storage, name string, offset int, shape, strides pickle.Tuple) pickle.Call {
	return pickle.Call{Callable: pickle.Class{Module: "torch._utils", Name: "_rebuild_tensor_v2"}, Args: pickle.Tuple{
		pickle.Ref{Pid: pickle.Tuple{"storage", pickle.Class{Module: "torch", Name: storage}, name, "cpu", 0}}, offset, shape, strides,
		false, pickle.Call{Callable: pickle.Class{Module: "collections", Name: "OrderedDict"}, Args: pickle.Tuple{}},
	}}
}

func asZip(t testing.TB, members map[string]string) string {
	var file bytes.Buffer
	archive := zip.NewWriter(&file)
	for name, contents := range members {
		member, err := archive.CreateHeader(&zip.FileHeader{Name: name})
		require.NoError(t, err)
		_, err = member.Write([]byte(contents))
		require.NoError(t, err)
	}
	require.NoError(t, archive.Close())
	return file.String()
}

func asTorch(t testing.TB, saved any, storages ...string) string {
	var pickled bytes.Buffer
	require.NoError(t, pickle.NewEncoderWithConfig(&pickled, &pickle.EncoderConfig{Protocol: 2, StrictUnicode: true}).Encode(saved))
	members := map[string]string{"dump/data.pkl": pickled.String()}
	for i, storage := range storages {
		members[fmt.Sprint("dump/data/", i)] = storage
	}
	return asZip(t, members)
}

// servedForms all hold ids, which has 12 tokens and 5 layers.
func servedForms(t testing.TB, ids recording) map[string]string {
	head, tail := ids[:4], ids[4:]
	var log, batches strings.Builder
	for token := range ids {
		for layer, row := range ids[token] {
			fmt.Fprintf(&log, `{"type": "route", "req_id": "a", "token_idx": %d, "layer": %d, "topk_ids": %s}`+"\n", token%5, layer, asJSON(row))
		}
	}
	for _, batch := range []recording{head, tail} {
		for layer, rows := range batch.transposed() {
			fmt.Fprintf(&batches, `{"layer_id": %d, "topk_ids": %s}`+"\n", layer, asJSON(rows))
		}
	}
	pass := func(name string, tokens int) map[any]any {
		return map[any]any{"rank": 0, "topk_ids_of_layer": tensor("IntStorage", name, 0, pickle.Tuple{5, tokens, 3}, pickle.Tuple{3 * tokens, 3, 1})}
	}
	return map[string]string{
		"array":         ids.npy(t),
		"layers first":  ids.transposed().npy(t),
		"flat array":    asNPY(t, ids.flat(), len(ids.flat())),
		"lists":         asJSON(ids),
		"lists a line":  "# two requests\n" + asJSON(head) + "\n" + strings.ReplaceAll(asJSON(tail), "[", "[\n "),
		"vLLM":          `{"choices": [{"routed_experts": ` + asBase64(head.npy(t)) + `}, {"routed_experts": null}, {"routed_experts": ` + asBase64(tail.npy(t)) + `}]}`,
		"vLLM, a batch": `{"response": {"body": {"choices": [{"routed_experts": ` + asBase64(ids.npy(t)) + `}]}}}`,
		"vLLM, listed":  `{"response": "text", "choices": [{"routed_experts": ` + asJSON(tail) + `}, {"routed_experts": []}], "prompt_routed_experts": ` + asJSON(head) + `}`,
		"SGLang": `[{"meta_info": {"routed_experts": ` + asBase64(head.bare()) + `}}, {"meta_info": {"routed_experts": ""}},` +
			`{"choices": [{"meta_info": {"routed_experts": ` + asBase64(tail.bare()) + `}}]}]`,
		"SGLang, streamed": ": ping\n\n" + `data: {"choices": [{"delta": {}}]}` + "\n\n" +
			`data: {"choices": [], "sglext": {"routed_experts": ` + asBase64(ids.bare()) + "}}\n\ndata: [DONE]\n\n",
		"SGLang's recorder": asTorch(t, map[any]any{"records": []any{pass("0", 4), pass("1", 0), pass("2", 8)}},
			head.transposed().bare(), "", tail.transposed().bare()),
		"a tensor's view": asTorch(t, tensor("IntStorage", "0", 1, pickle.Tuple{12, 5, 3}, pickle.Tuple{3, 36, 1}), "skip"+ids.transposed().bare()),
		"log":             `{"type": "meta", "top_k": 3, "layers": [0, 4]}` + "\n" + log.String(),
		"log of batches":  batches.String(),
	}
}

var servedModel = Options{Experts: servedExperts, Layers: 5, TopK: servedTopK}

func TestServedFormsGiveEachLayerThatRoutes(t *testing.T) {
	for _, filler := range []int32{0, padding} {
		ids := record(12, 5, 2, filler)
		for name, contents := range servedForms(t, ids) {
			path, o := save(t, contents), servedModel
			for layer, asked := range map[int]*int{2: nil, 3: new(3), 4: new(4)} {
				o.Layer = asked
				got, err := Read(path, o)
				require.NoError(t, err, name)
				assert.Equal(t, ids.layer(layer), got.IDs, name)
				assert.Equal(t, []any{layer, 12, servedTopK, ""}, []any{got.Layer, got.Tokens, got.TopK, got.Assumed}, name)
			}
			o.Layer = new(1)
			_, err := Read(path, o)
			assert.ErrorContains(t, err, "layer 1 holds only 0 or -1, as servers record a dense layer; set -layer to one that routes: 2-4", name)
		}
	}
}

func TestAxesAreSettledAssumedOrRefused(t *testing.T) {
	const settled, assumed, refused = "settled", "assumed", "refused"
	for _, c := range []struct {
		tokens, layers, dense int
		layersFirst           bool
		modelLayers           int
		want                  string
	}{
		{200, 5, 0, false, 0, settled}, // too many for layers
		{3, 5, 1, false, 0, settled},   // the dense layer shows the axis
		{3, 1, 0, false, 3, settled},
		{3, 5, 0, false, 5, settled},
		{40, 4, 0, false, 5, settled}, // MoE layers only
		{40, 5, 0, true, 5, settled},
		{3, 5, 1, true, 5, settled},
		{5, 5, 1, false, 5, settled},
		{40, 5, 0, false, 0, assumed},
		{5, 5, 0, false, 5, assumed},
		{3, 5, 0, true, 5, assumed}, // or 5 tokens of 3 MoE layers
		{3, 5, 0, false, 0, refused},
		{40, 5, 0, true, 0, refused},
		{200, 5, 1, true, 0, refused},
		{3, 5, 1, true, 0, refused},
		{5, 5, 1, true, 5, refused},
		{40, 5, 0, true, 6, refused},
	} {
		ids := record(c.tokens, c.layers, c.dense, padding)
		saved := ids
		if c.layersFirst {
			saved = ids.transposed()
		}
		got, err := parse([]byte(saved.npy(t)), Options{Layers: c.modelLayers})
		if c.want == refused {
			assert.ErrorContains(t, err, "could be [tokens, layers, k] or [layers, tokens, k]", "%+v", c)
		} else if assert.NoError(t, err, "%+v", c) {
			assert.Equal(t, ids.layer(c.dense), got.IDs, "%+v", c)
			assert.Equal(t, c.want == assumed, got.Assumed != "", "%+v", c)
		}
	}
}

func TestALogThatNamesNoLayerIsAssumedToHaveOne(t *testing.T) {
	got := mustParse(t, `{"name": "mlp.1", "topk_ids": [1]} {"name": "mlp.2", "topk_ids": [2]}`, Options{})
	assert.Equal(t, `every line is of one layer, as none has "layer"`, got.Assumed)
}

func TestIDsWithNoShapeNeedTheirOwnModel(t *testing.T) {
	response := `{"meta_info": {"routed_experts": ` + asBase64(record(12, 5, 1, 0).bare()) + `}}`
	for want, o := range map[string]Options{
		"the 180 ids have no shape":                 {TopK: 3},
		"no whole number of tokens with 7 layers":   {Layers: 7, TopK: 3},
		"with 3 layers and top-4, token 0 has an e": {Layers: 3, TopK: 4},
	} {
		_, err := parse([]byte(response), o)
		assert.ErrorContains(t, err, want)
	}
}

func TestSlotsThatSendNoRowBecomePadding(t *testing.T) {
	for contents, want := range map[string][]int32{
		`{"routed_experts": [[[0, 0]], [[0, 3]]]}`: {-1, -1, 0, 3},
		`{"layers": [[3, 5, 4]]}`:                  {3, -1, -1},
	} {
		assert.Equal(t, want, mustParse(t, contents, Options{Experts: 4, ZeroExperts: 2}).IDs)
	}
}

func TestAnUnclearColumnIsTheLayerIfTheModelShowsIt(t *testing.T) {
	const layered, blocked = "step,block,expert\n0,1,1\n0,1,2\n0,2,3\n0,2,4\n", "step,block,expert\n0,1,1\n0,1,2\n1,2,3\n1,2,4\n"
	assert.Equal(t, []int32{3, 4}, mustParse(t, layered, Options{TopK: 2, Layer: new(2)}).IDs)
	for _, c := range []struct {
		contents string
		topK     int
	}{{layered, 0}, {layered, 3}, {layered, 4}, {blocked, 2}} {
		_, err := parse([]byte(c.contents), Options{TopK: c.topK})
		assert.ErrorContains(t, err, `line 1: column "block" might be the layer`, "%+v", c)
	}
}

// FuzzTorch damages the pickle, which the archive's checksum would otherwise guard.
func FuzzTorch(f *testing.F) {
	ids := record(12, 5, 0, 0)
	for _, name := range []string{"SGLang's recorder", "a tensor's view"} {
		file := servedForms(f, ids)[name]
		archive, err := zip.NewReader(strings.NewReader(file), int64(len(file)))
		require.NoError(f, err)
		pickled, err := (&torchFile{archive: archive, folder: "dump", room: maxFileBytes}).member("data.pkl")
		require.NoError(f, err)
		f.Add(string(pickled))
	}
	f.Fuzz(func(t *testing.T, pickled string) {
		file := asZip(t, map[string]string{"a/data.pkl": pickled, "a/data/0": ids.bare() + "\x00\x00\x00\x00", "a/data/1": "", "a/data/2": ids.bare()})
		if r, err := parse([]byte(file), Options{}); err == nil {
			requireUsable(t, r)
		}
	})
}
