// Package egress answers the HTTP and HTTPS requests that a container's programs make to other hosts.
//
// Programs are given a Proxy on the container's loopback, and trust its Authority. A Session answers each request from a
// recording, from an earlier attempt or from the Upstream, or refuses it. Only the Upstream opens connections.
//
// A recorded response is chosen by the method, the URL, the body and the headers Accept, Git-Protocol and Authorization. If only those
// headers differ, another recorded form is served. Ranges and conditional requests are answered from the whole response. A status such as
// 404 is recorded, whereas 408, 429, 5xx and no answer are tried three times.
package egress
