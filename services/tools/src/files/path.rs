//! Finding where a path really leads.

use std::{
    io,
    path::{Component, Path, PathBuf},
};

const MAX_LINKS: usize = 40;

/// Removes every `.`, `..` and symbolic link from an absolute path. Unlike `canonicalize`, it accepts a path whose
/// end does not exist yet, and its errors tell nothing of what lies outside the roots.
pub(super) fn resolve(path: &Path) -> io::Result<PathBuf> {
    let mut real = PathBuf::new();
    follow(&mut real, path, &mut 0)?;
    Ok(real)
}

fn follow(real: &mut PathBuf, path: &Path, links: &mut usize) -> io::Result<()> {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(real.pop()),
            Component::RootDir | Component::Prefix(_) => real.push(component),
            Component::Normal(name) => {
                real.push(name);
                if let Ok(target) = real.read_link() {
                    *links += 1;
                    if *links > MAX_LINKS {
                        return Err(io::Error::other("the path goes through too many symbolic links"));
                    }
                    real.pop();
                    follow(real, &target, links)?;
                }
            }
        }
    }
    Ok(())
}
