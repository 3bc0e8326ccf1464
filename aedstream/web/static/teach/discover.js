// The sounds that keep coming, to be named or ignored.
export const discoverSection = document.createElement("section");
