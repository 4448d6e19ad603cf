// Package podman runs containers on Podman, with or without root. Unless it is given the address of a running service,
// it starts one of its own. It creates containers through Podman's own API, because Podman's version of Docker's call
// leaves too much to the user's containers.conf. The other calls are those of Docker's API.
package podman
