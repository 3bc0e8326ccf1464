// Fits a source to its room.
export const tuneSection = document.createElement("section");
