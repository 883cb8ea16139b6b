"""A mesh as a binary PLY file."""

from pathlib import Path

import numpy as np

from spec_slam.types.mesh import Mesh

_PLY_TYPES = {"f": "float", "u": "uchar"}


def write_ply(mesh: Mesh, path: Path) -> None:
    columns = dict(zip("xyz", mesh.vertices_m.astype("<f4").T, strict=True))
    columns |= dict(zip(("red", "green", "blue"), mesh.rgb.T, strict=True))
    extras = {"finish": mesh.finishes, "confidence": mesh.confidences}
    columns |= {name: column for name, column in extras.items() if column is not None}
    faces = np.empty(len(mesh.faces), [("count", "u1"), ("corners", "<i4", 3)])
    faces["count"], faces["corners"] = 3, mesh.faces
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(mesh.vertices_m)}"]
    header += [f"property {_PLY_TYPES[column.dtype.kind]} {name}" for name, column in columns.items()]
    header += [f"element face {len(faces)}", "property list uchar int vertex_indices", "end_header\n"]
    with path.open("wb") as file:
        file.writelines(["\n".join(header).encode(), np.rec.fromarrays(list(columns.values())).data, faces.data])
