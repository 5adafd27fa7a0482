// The map of one grid. With no georeference, x is the column and y is minus the row.

import { addBackdrop, addPlainGrid } from "./backdrop.js";
import { $, element } from "./common.js";

const OPACITY = 0.88;
const EDGE = { color: "#566273", weight: 1, dashArray: "4 4", fill: false, interactive: false };
const BEYOND = { stroke: false, fillColor: "#566273", fillOpacity: 0.16, interactive: false };
const PIN = { radius: 7, color: "#fff", weight: 3, fillColor: "#e0482f", fillOpacity: 1, interactive: false, pane: "tooltipPane" };

export class RainMap {
  #map; #bounds; #shown; #loading;

  constructor({ grid, bounds, outline }, settings, onPick) {
    const holder = Object.assign(element("div", "", bounds ? "" : "plain"), { id: "map", ariaLabel: "Map" });
    $("canvas").replaceChildren(holder);
    const [rows, cols] = grid.shape;
    const [west, south, east, north] = bounds ?? [0, -rows, cols, 0];
    this.#bounds = L.latLngBounds([south, west], [north, east]);
    const crs = bounds ? L.CRS.EPSG3857 : L.CRS.Simple;
    const map = (this.#map = L.map(holder, { crs, minZoom: -10, zoomSnap: 0.25, zoomControl: false, fadeAnimation: false }));
    map.attributionControl.setPrefix("Leaflet");
    L.control.zoom({ position: "topright" }).addTo(map);
    map.fitBounds(this.#bounds, { animate: false });
    map.setMinZoom(bounds ? Math.max(0, map.getZoom() - 2) : map.getZoom() - 1);
    map.setMaxZoom(Math.min(18, map.getZoom() + 6));

    const ring = L.GeoJSON.coordsToLatLngs(outline ?? [[west, south], [east, south], [east, north], [west, north]]);
    const far = this.#bounds.pad(100);
    L.polygon([[far.getSouthWest(), far.getSouthEast(), far.getNorthEast(), far.getNorthWest()], ring], BEYOND).addTo(map);
    L.polygon(ring, EDGE).addTo(map);
    if (bounds) addBackdrop(map, settings);
    else addPlainGrid(map);

    const pin = L.circleMarker([0, 0], PIN);
    const pick = (at) => {
      if (!bounds && !this.#bounds.contains(at)) return;
      pin.setLatLng(at).addTo(map);
      onPick(bounds ? { lat: at.lat, lon: at.wrap().lng } : { row: Math.floor(-at.lat), col: Math.floor(at.lng) });
    };
    map.on("click", (event) => pick(event.latlng));
    holder.onkeydown = (event) => event.key === "Enter" && event.target === holder && pick(map.getCenter());
  }

  /** Swaps in a layer once it has loaded, so that nothing flickers. False if another overtook it. */
  show({ layer, tiles }) {
    this.#abandon();
    const next = tiles
      ? L.tileLayer(tiles, { opacity: 0, bounds: this.#bounds })
      : L.imageOverlay(`${layer}/image.png`, this.#bounds, { opacity: 0, pane: "tilePane", alt: "Rain" });
    return new Promise((resolve) => {
      this.#loading = { next, resolve };
      const swap = () => {
        if (this.#loading?.next !== next) return;
        this.#shown?.remove();
        this.#shown = next.setOpacity(OPACITY);
        this.#loading = null;
        resolve(true);
      };
      next.on("load error", swap).addTo(this.#map);
      if (tiles && !next.isLoading()) swap(); // the region is out of view
    });
  }

  clear() {
    this.#abandon();
    this.#shown?.remove();
  }

  remove() {
    this.clear();
    this.#map.remove();
  }

  #abandon() {
    const loading = this.#loading;
    this.#loading = null;
    loading?.next.remove();
    loading?.resolve(false);
  }
}
