package bootstrap

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

const (
	addressVariable = "MOESHMEM_ADDRESS"
	loopback        = "127.0.0.1"

	// Default ports lie below those of torchrun and those that Linux hands out.
	firstPort, ports = 20000, 9000
)

// defaultPort hashes the job's name, so that jobs that share a machine rarely collide.
func defaultPort(job string) string {
	if job == "" {
		return strconv.Itoa(firstPort)
	}
	digest := sha256.Sum256([]byte("moeshmem port " + job))
	return strconv.Itoa(firstPort + int(binary.LittleEndian.Uint32(digest[:])%ports))
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

var hostName = regexp.MustCompile(`^[\w.-]+$`)

// parseAddress reads host or host:port, and returns the second form.
func parseAddress(variable, text, fallbackPort string) (string, error) {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host, port = strings.TrimSuffix(strings.TrimPrefix(text, "["), "]"), fallbackPort
	}
	ip, notIP := netip.ParseAddr(host)
	goodHost := hostName.MatchString(host)
	if notIP == nil {
		goodHost = !ip.IsUnspecified() && (ip.Zone() == "" || hostName.MatchString(ip.Zone()))
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if !goodHost || err != nil || number == 0 && port != fallbackPort {
		return "", fmt.Errorf("%s=%q is invalid: set it to the name or address of rank 0's machine, as host or host:port", variable, text)
	}
	return net.JoinHostPort(host, port), nil
}

var (
	slurmFirstEntry = regexp.MustCompile(`^([^,\[]|\[[^\]]*\])*`)
	slurmRange      = regexp.MustCompile(`\[(\d+)[^\]]*\]`)
)

// firstSlurmNode returns rack1-n07 for rack[1-2]-n[07-09,12],login.
func firstSlurmNode(list string) string {
	return slurmRange.ReplaceAllString(slurmFirstEntry.FindString(list), "$1")
}

// ownHosts returns the addresses at which other machines may find this one.
func ownHosts() (hosts []string, err error) {
	addresses, err := net.InterfaceAddrs()
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok && network.IP.IsGlobalUnicast() {
			hosts = append(hosts, network.IP.String())
		}
	}
	if len(hosts) == 0 {
		return nil, errors.Join(errors.New("its machine has no address but loopback: bring up a network interface"), err)
	}
	return hosts, nil
}
