package trace

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/moeshmem/moeshmem/internal/tools/npy"
)

// maxEnvelopes is how deep the ids lie in a batch's output: response.body.choices.meta_info.
const maxEnvelopes = 4

// envelopeKeys lead to routed_experts: choices in vLLM, meta_info and sglext in
// SGLang, and the others in the output of a batch.
var envelopeKeys = []string{"response", "body", "choices", "meta_info", "sglext"}

// findRoutedExperts returns the ids of each sequence in a response.
func findRoutedExperts(o object, envelopes int) (found []json.RawMessage) {
	// Earlier versions of vLLM give the prompt's ids apart from the choices'.
	if ids := o["prompt_routed_experts"]; ids != nil {
		found = append(found, ids)
	}
	if ids := o[responseForm]; ids != nil {
		return append(found, ids)
	}
	for _, key := range envelopeKeys {
		if o[key] == nil || envelopes == maxEnvelopes {
			continue
		}
		// What is neither an object nor a list of them holds no ids.
		inner := make([]object, 1)
		if json.Unmarshal(o[key], &inner[0]) != nil && json.Unmarshal(o[key], &inner) != nil {
			continue
		}
		for _, each := range inner {
			found = append(found, findRoutedExperts(each, envelopes+1)...)
		}
	}
	return found
}

// addServed adds sequences from a server, which always puts the tokens first.
func (c *collector) addServed(sequences []json.RawMessage) error {
	for _, value := range sequences {
		ids, err := parseServed(value)
		if err == nil && len(ids.Shape) > 0 && ids.Shape[0] == 0 {
			continue
		}
		if err == nil && len(ids.Shape) == 1 {
			ids, err = c.unflatten(ids)
		}
		if err == nil {
			err = c.addSequence(ids, true)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", responseForm, err)
		}
	}
	return nil
}

// parseServed reads lists, or base64: vLLM's is of a .npy file, and SGLang's of bare 32-bit ids.
func parseServed(value json.RawMessage) (*npy.Ints, error) {
	var encoded string
	if json.Unmarshal(value, &encoded) != nil {
		return parseLists(value)
	}
	data, err := base64.StdEncoding.DecodeString(encoded)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w; save the response again, whole", err)
	case bytes.HasPrefix(data, []byte(npy.Magic)):
		return npy.ParseInts(data)
	case len(data)%4 != 0:
		return nil, errors.New("the base64 holds neither a .npy array nor 32-bit ids; save the response again, whole")
	}
	return npy.View(data, "<i4", []int{len(data) / 4}, nil)
}
