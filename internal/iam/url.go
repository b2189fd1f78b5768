package iam

import (
	"errors"
	"net"
	"net/url"
)

// IsLoopback reports whether host names this machine and no other.
func IsLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

// WebURL parses an http or https URL that has a host, and no user or password. For any other text it returns nil.
func WebURL(text string) *url.URL {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.User != nil {
		return nil
	}
	return u
}

// CheckSecureURL reports why keys could not be safely fetched from a URL.
func CheckSecureURL(text string) error {
	if u := WebURL(text); u == nil || u.Scheme != "https" && !IsLoopback(u.Hostname()) {
		return errors.New("must be an https:// URL with no password, or http:// on loopback")
	}
	return nil
}
