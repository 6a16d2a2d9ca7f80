package ucx

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/testing/need"
)

func TestAMissingLibrarySaysWhatToInstall(t *testing.T) {
	for name, says := range map[string]string{filepath.Join(t.TempDir(), "libucp.so.0"): "cannot open", "libc.so.6": "lacks ucp_get_version"} {
		_, err := load(name)
		require.ErrorIs(t, err, ErrMissing)
		require.Equal(t, says == "cannot open", errors.Is(err, ErrNotInstalled), err)
		require.ErrorContains(t, err, says)
		require.ErrorContains(t, err, "install conda-forge's ucx")
	}
}

func open(t *testing.T) (*Worker, error) {
	w, err := Open(Options{Loopback: true})
	need.That(t, need.UCX, !errors.Is(err, ErrNotInstalled))
	return w, err
}

func TestABadSettingIsNamed(t *testing.T) {
	for variable, says := range map[string]string{"UCX_NET_DEVICES": "check UCX_TLS and UCX_NET_DEVICES", portsVariable: `PORTS is "none": use`} {
		t.Run(variable, func(t *testing.T) {
			t.Setenv("UCX_TLS", "tcp")
			t.Setenv(variable, "none")
			_, err := open(t)
			require.ErrorContains(t, err, says)
		})
	}
}

// With UCX's own handlers, this fault would end the process.
func TestGoKeepsItsSignalsAndTheEnvironmentIsAsItWas(t *testing.T) {
	before := os.Environ()
	w, err := open(t)
	require.NoError(t, err)
	defer w.Close()
	require.Panics(t, func() { t.Log(*foreign(0)) })
	require.ElementsMatch(t, before, os.Environ())
}

func TestAConnectionNamesItsTransports(t *testing.T) {
	t.Setenv("UCX_TLS", "tcp")
	w, err := open(t)
	require.NoError(t, err)
	defer w.Close()
	address, err := w.Address()
	require.NoError(t, err)
	e, err := w.Connect(address, nil)
	require.NoError(t, err)
	require.Equal(t, []string{"tcp/lo"}, slices.Compact(e.Transports()))
	require.False(t, e.HasRDMA())
}

// A C compiler checks the Go definitions against the headers that lie beside the library.
func TestLayoutsMatchTheHeaders(t *testing.T) {
	include := filepath.Join(filepath.Dir(cmp.Or(os.Getenv(libraryVariable), "/usr/lib/")), "..", "include")
	_, headerErr := os.Stat(filepath.Join(include, "ucp/api/ucp.h"))
	need.That(t, need.UCXHeaders, headerErr == nil)
	need.Program(t, need.UCXHeaders, "cc")
	var source strings.Builder
	source.WriteString("#include <stddef.h>\n#include <ucp/api/ucp.h>\n")
	equal := func(expression string, value any) {
		fmt.Fprintf(&source, "_Static_assert((%s) == %d, \"Go has %[2]d\");\n", expression, value)
	}
	var (
		context    contextParams
		attributes contextAttributes
		worker     workerParams
		handler    handlerParams
		mapping    mapParams
		endpoint   endpointParams
		request    requestParams
	)
	for structure, offsets := range map[string]map[string]uintptr{
		"ucp_params_t":        {"features": unsafe.Offsetof(context.features)},
		"ucp_context_attr_t":  {"memory_types": unsafe.Offsetof(attributes.memoryKinds)},
		"ucp_worker_params_t": {"thread_mode": unsafe.Offsetof(worker.threadMode)},
		"ucp_am_handler_param_t": {
			"id": unsafe.Offsetof(handler.id), "flags": unsafe.Offsetof(handler.flags),
			"cb": unsafe.Offsetof(handler.callback), "arg": unsafe.Offsetof(handler.argument),
		},
		"ucp_mem_map_params_t": {"address": unsafe.Offsetof(mapping.address), "length": unsafe.Offsetof(mapping.bytes), "memory_type": unsafe.Offsetof(mapping.kind)},
		"ucp_ep_params_t": {
			"address": unsafe.Offsetof(endpoint.address), "err_mode": unsafe.Offsetof(endpoint.errorMode),
			"err_handler.cb": unsafe.Offsetof(endpoint.callback), "err_handler.arg": unsafe.Offsetof(endpoint.argument),
		},
		"ucp_request_param_t": {"flags": unsafe.Offsetof(request.flags), "memory_type": unsafe.Offsetof(request.kind), "memh": unsafe.Offsetof(request.memory)},
	} {
		for field, offset := range offsets {
			equal(fmt.Sprintf("offsetof(%s, %s)", structure, field), offset)
		}
	}
	for expression, value := range map[string]any{
		"UCP_PARAM_FIELD_FEATURES": contextHasFeatures,
		"UCP_FEATURE_RMA":          featureRMA, "UCP_FEATURE_WAKEUP": featureWakeup, "UCP_FEATURE_AM": featureAM,
		"UCP_ATTR_FIELD_MEMORY_TYPES":        attributesHaveMemoryKinds,
		"UCP_WORKER_PARAM_FIELD_THREAD_MODE": workerHasThreadMode, "UCS_THREAD_MODE_SERIALIZED": threadModeSerialized,
		"UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS | UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG": handlerHasAll,

		"UCP_AM_FLAG_WHOLE_MSG": handlerWholeMessage, "UCP_AM_SEND_FLAG_EAGER": sendEager, "UCP_EP_CLOSE_FLAG_FORCE": closeForce,
		"UCP_MEM_MAP_PARAM_FIELD_ADDRESS": mapHasAddress, "UCP_MEM_MAP_PARAM_FIELD_LENGTH": mapHasBytes, "UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE": mapHasKind,
		"UCP_EP_PARAM_FIELD_REMOTE_ADDRESS": endpointHasAddress, "UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE": endpointHasErrorMode,
		"UCP_EP_PARAM_FIELD_ERR_HANDLER": endpointHasHandler, "UCP_ERR_HANDLING_MODE_PEER": errorModePeer,
		"UCP_OP_ATTR_FIELD_FLAGS": requestHasFlags, "UCP_OP_ATTR_FIELD_MEMORY_TYPE": requestHasKind, "UCP_OP_ATTR_FIELD_MEMH": requestHasMemory,
		"UCS_MEMORY_TYPE_HOST": Host, "UCS_MEMORY_TYPE_CUDA": CUDA, "UCS_MEMORY_TYPE_ROCM": ROCm,
		"sizeof(ucs_memory_type_t)": unsafe.Sizeof(Host),
		"UCS_OK":                    statusOK, "UCS_INPROGRESS": statusInProgress, "UCS_ERR_LAST": statusLast, "sizeof(ucs_status_t)": unsafe.Sizeof(statusOK),
	} {
		equal(expression, value)
	}
	var connection endpointAttributes
	source.WriteString("#if UCP_API_MINOR >= 14\n")
	equal("UCP_EP_ATTR_FIELD_TRANSPORTS", attributesHaveTransports)
	equal("offsetof(ucp_ep_attr_t, transports.entries)", unsafe.Offsetof(connection.transports))
	equal("offsetof(ucp_ep_attr_t, transports.num_entries)", unsafe.Offsetof(connection.count))
	equal("offsetof(ucp_ep_attr_t, transports.entry_size)", unsafe.Offsetof(connection.entryBytes))
	equal("offsetof(ucp_transport_entry_t, transport_name)", unsafe.Offsetof(transportEntry{}.name))
	equal("offsetof(ucp_transport_entry_t, device_name)", unsafe.Offsetof(transportEntry{}.device))
	source.WriteString("#endif\n")
	compile := exec.Command("cc", "-x", "c", "-fsyntax-only", "-I", include, "-")
	compile.Stdin = strings.NewReader(source.String())
	output, err := compile.CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func TestNoCardReachesMemoryOverTCP(t *testing.T) {
	w, err := open(t)
	require.NoError(t, err)
	defer w.Close()
	address := shm.Address(shm.BytesOf(&w.word))
	m, err := w.Register(address, 8, Host)
	require.NoError(t, err)
	require.ErrorIs(t, w.CheckCardReaches(m, address), ErrEmulated)
}
