package trace

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"

	pickle "github.com/kisielk/og-rek"

	"github.com/moeshmem/moeshmem/internal/tools/npy"
)

const (
	zipMagic  = "PK\x03\x04"
	torchCure = "save the ids as one integer tensor, or with numpy.save"
)

// storageTypes has the NumPy type of each of torch's integer storages.
var storageTypes = map[string]string{"ByteStorage": "|u1", "CharStorage": "|i1", "ShortStorage": "<i2", "IntStorage": "<i4", "LongStorage": "<i8"}

// A torchFile is what torch.save writes: a zip archive with a pickle, and a
// member for each tensor's storage. The pickle is read as data, and never run.
type torchFile struct {
	archive *zip.Reader
	folder  string
	room    int64 // the bytes that may still be unpacked
}

// readTorch reads one tensor of ids, or a dump of SGLang's expert distribution recorder.
func readTorch(data []byte, c *collector) error {
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return fmt.Errorf("damaged zip archive (%w); copy the file again", err)
	}
	at := slices.IndexFunc(archive.File, func(member *zip.File) bool { return path.Base(member.Name) == "data.pkl" })
	if at < 0 {
		return errors.New("this is a zip archive (.npz or .xlsx) that torch.save did not write; save the ids with numpy.save, or the sheet as CSV")
	}
	f := &torchFile{archive: archive, folder: path.Dir(archive.File[at].Name), room: maxFileBytes}
	pickled, err := f.member("data.pkl")
	if err != nil {
		return err
	}
	saved, err := pickle.NewDecoder(bytes.NewReader(pickled)).Decode()
	if err != nil {
		return fmt.Errorf("the file holds more than tensors, lists and dictionaries (%w); %s", err, torchCure)
	}
	if dump, ok := saved.(map[any]any); ok {
		return f.addRecords(dump, c)
	}
	ids, err := f.tensor(saved)
	if err != nil {
		return err
	}
	return c.addArray(ids)
}

// addRecords adds the recorder's forward passes, each shaped [layers, tokens, k].
func (f *torchFile) addRecords(dump map[any]any, c *collector) error {
	errNoIDs := errors.New("the dictionary has no records with topk_ids_of_layer; run SGLang with --expert-distribution-recorder-mode per_token, or " + torchCure)
	records, _ := dump["records"].([]any)
	if len(records) == 0 {
		return errNoIDs
	}
	for i, record := range records {
		fields, _ := record.(map[any]any)
		if fields["topk_ids_of_layer"] == nil {
			return errNoIDs
		}
		ids, err := f.tensor(fields["topk_ids_of_layer"])
		switch {
		case err != nil:
		case len(ids.Shape) != 3:
			err = fmt.Errorf("topk_ids_of_layer has shape %v; save it as [layers, tokens, k]", ids.Shape)
		case ids.Shape[1] > 0: // an idle rank's pass has no tokens
			err = c.addSequence(ids.Transpose(), true)
		}
		if err != nil {
			return fmt.Errorf("record %d: %w", i, err)
		}
	}
	return nil
}

// tensor views a pickled call of _rebuild_tensor_v2(storage, offset, shape, strides, ...).
func (f *torchFile) tensor(value any) (*npy.Ints, error) {
	errNoTensor := errors.New("what was saved is not a tensor of signed integers or bytes; " + torchCure)
	call, _ := value.(pickle.Call)
	if call.Callable.Name != "_rebuild_tensor_v2" || len(call.Args) < 4 {
		return nil, errNoTensor
	}
	// A storage is ("storage", its type, its member's name, ...).
	reference, _ := call.Args[0].(pickle.Ref)
	storage, _ := reference.Pid.(pickle.Tuple)
	if len(storage) < 3 {
		return nil, errNoTensor
	}
	class, _ := storage[1].(pickle.Class)
	name, _ := storage[2].(string)
	offset, shape, strides := sizes(pickle.Tuple{call.Args[1]}), sizes(call.Args[2]), sizes(call.Args[3])
	kind := storageTypes[class.Name]
	if kind == "" || offset == nil || shape == nil || strides == nil {
		return nil, errNoTensor
	}
	elements, err := f.member("data/" + name)
	if err != nil {
		return nil, err
	}
	return npy.View(elements[min(min(offset[0], len(elements))*int(kind[2]-'0'), len(elements)):], kind, shape, strides)
}

// sizes returns nil unless value is a tuple of counts.
func sizes(value any) (counts []int) {
	tuple, _ := value.(pickle.Tuple)
	for _, each := range tuple {
		count, err := pickle.AsInt64(each)
		if err != nil || count < 0 {
			return nil
		}
		counts = append(counts, int(count))
	}
	return counts
}

func (f *torchFile) member(name string) ([]byte, error) {
	var data []byte
	member, err := f.archive.Open(path.Join(f.folder, name))
	if err == nil {
		defer func() { _ = member.Close() }()
		data, err = io.ReadAll(io.LimitReader(member, f.room+1))
	}
	if f.room -= int64(len(data)); f.room < 0 {
		return nil, tooLarge(maxFileBytes)
	}
	if err != nil {
		return nil, fmt.Errorf("damaged zip archive (%w); copy the file again", err)
	}
	return data, nil
}
