// Package dockerapi holds the calls of Docker's API that Docker and Podman answer alike: loading and saving images, and
// attaching to, starting and removing containers. Each engine creates containers and builds images in its own way.
package dockerapi
