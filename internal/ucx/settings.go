package ucx

import (
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// RDMAPorts returns this host's active InfiniBand, RoCE and EFA ports, by UCX's names.
func RDMAPorts() []string { return activePorts("/sys/class/infiniband") }

func activePorts(class string) (names []string) {
	ports, _ := filepath.Glob(class + "/*/ports/*")
	for _, port := range ports {
		if state, _ := os.ReadFile(port + "/state"); strings.Contains(string(state), "ACTIVE") {
			names = append(names, filepath.Base(filepath.Dir(filepath.Dir(port)))+":"+filepath.Base(port))
		}
	}
	return names
}

// settings returns what differs from UCX's defaults, on a host with these RDMA ports. The user's own
// variables win, except in the choice of transports. addedTCP says that the user's choice had no network.
func (o Options) settings(rdmaPorts []string) (settings map[string]string, addedTCP bool) {
	settings = map[string]string{
		// All memory is registered explicitly, and a cache would not see Go unmap it.
		"RCACHE_ENABLE": "n",
		// No message uses a rendezvous. While one could, UCX takes only NVIDIA's newer cards for puts and gets.
		"RNDV_THRESH": "inf",
		// A connect that blocks would take minutes to give up on a silent host.
		"TCP_CONN_NB": "y",
		// Each segment costs a system call. One holds 256 KiB and its headers.
		"TCP_TX_SEG_SIZE": "260k",
		"TCP_RX_SEG_SIZE": "260k",
		// An unanswered keepalive breaks the connection for good, so an idle job would not survive a network outage.
		"TCP_KEEPIDLE":       "inf",
		"KEEPALIVE_INTERVAL": "inf",
	}
	if o.Loopback || len(rdmaPorts) == 0 {
		// Over TCP, newer versions let SendAtOnce send a whole segment only if these thresholds lie above it.
		settings["BCOPY_THRESH"], settings["ZCOPY_THRESH"] = "300k", "300k"
	}
	if o.Loopback {
		settings["NET_DEVICES"] = "lo"
	} else if device := deviceOf(o.ListenAt); device != "" {
		settings["NET_DEVICES"] = strings.Join(append([]string{device}, rdmaPorts...), ",")
	}
	for name := range settings {
		if _, set := os.LookupEnv("UCX_" + name); set {
			delete(settings, name)
		}
	}
	settings["TLS"], addedTCP = transports(os.Getenv("UCX_TLS"), len(rdmaPorts) > 0 && settings["NET_DEVICES"] != "lo", o.Kind)
	return settings, addedTCP
}

// deviceOf returns the network device that has an address, if it is one that leads to other hosts.
func deviceOf(address netip.Addr) string {
	devices, _ := net.Interfaces()
	for _, device := range devices {
		addresses, _ := device.Addrs()
		for _, own := range addresses {
			// Routed networks may give a host's address to its loopback device.
			if prefix, err := netip.ParsePrefix(own.String()); err == nil && prefix.Addr() == address.WithZone("") &&
				(device.Flags&net.FlagLoopback == 0 || address.IsLoopback()) {
				return device.Name
			}
		}
	}
	return ""
}

var (
	// These match the entries of UCX_TLS, with their aliases and suffixes.
	rdmaTransport = regexp.MustCompile(`^\\?(ib|rc|dc|ud|srd|ugni)(_\w+)?$`)
	tcpTransport  = regexp.MustCompile(`^\\?tcp$`)
	withinOneHost = regexp.MustCompile(`^\\?(sm|shm|mm|posix|sysv|xpmem|cma|knem|cuda_ipc|rocm_ipc)(:\w+)?$`)
)

// transports turns the user's UCX_TLS, which may be meant for another library, into one that a job can use. Near PEs
// never use UCX, so it needs no transport within a host. cuda_ipc and rocm_ipc would even export the heap, which can fail.
func transports(users string, hasRDMA bool, kind Kind) (list string, addedTCP bool) {
	users, excludes := strings.CutPrefix(strings.TrimSpace(users), "^")
	names := strings.Fields(strings.ReplaceAll(users, ",", " "))
	if len(names) == 0 || slices.Contains(names, "all") {
		names, excludes = nil, true
	}
	namesTCP := slices.ContainsFunc(names, tcpTransport.MatchString)
	names = slices.DeleteFunc(names, withinOneHost.MatchString)
	if excludes {
		if addedTCP = namesTCP && (!hasRDMA || slices.Contains(names, "ib")); addedTCP {
			names = slices.DeleteFunc(names, tcpTransport.MatchString)
		}
		if names = append(names, "sm"); kind != Host {
			names = append(names, gpuKinds[kind].prefix+"_ipc")
		}
		return "^" + strings.Join(names, ","), addedTCP
	}
	for _, gpu := range gpuKinds {
		if at := slices.Index(names, gpu.prefix); at >= 0 {
			names[at] += "_copy"
		}
	}
	if addedTCP = !namesTCP && (!hasRDMA || !slices.ContainsFunc(names, rdmaTransport.MatchString)); addedTCP {
		names = append(names, "tcp")
	}
	return strings.Join(names, ","), addedTCP
}
