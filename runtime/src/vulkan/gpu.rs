//! A device that has been opened: its queue, its allocator and its pipelines. All models share it.

use std::collections::HashMap;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use ash::vk;
use gpu_allocator::AllocationSizes;
use gpu_allocator::vulkan::{Allocator, AllocatorCreateDesc};

use super::device::{Device, DeviceKind, Features};
use super::failure::{OR_THE_CPU, device_error, failed_to};
use super::instance::instance;
use super::memory::RestingPools;
use crate::{Error, Result};

/// The allocator takes memory from the driver in pieces that grow from the first size to the second.
const PIECE_BYTES: [u64; 2] = [4 << 20, 256 << 20];

pub(super) fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) struct Gpu {
    pub device: ash::Device,
    pub limits: vk::PhysicalDeviceLimits,
    pub max_buffer_bytes: u64,
    pub queue_family: u32,
    /// How many bits of a timestamp count; 0 if there are no timestamps.
    pub timestamp_bits: u32,
    pub allocator: ManuallyDrop<Mutex<Allocator>>,
    /// All shaders take their parameters alike.
    pub set_layout: vk::DescriptorSetLayout,
    pub layout: vk::PipelineLayout,
    pub kind: DeviceKind,
    pub resting: RestingPools,
    number: usize,
    queue: Mutex<vk::Queue>,
    /// By the words of their modules.
    pipelines: Mutex<HashMap<Vec<u32>, Weak<Pipeline>>>,
    /// Set while the queue may hold work that no run waits for.
    has_abandoned_work: AtomicBool,
    is_lost: AtomicBool,
}

/// A shader that the driver has compiled.
pub(crate) struct Pipeline {
    gpu: Arc<Gpu>,
    pub(super) handle: vk::Pipeline,
}

impl Gpu {
    /// Opens `device`, unless it is open. Opening takes a driver long, so it stays so until it is lost.
    pub fn open(device: &Device) -> Result<Arc<Self>> {
        static OPEN: Mutex<Vec<Arc<Gpu>>> = Mutex::new(Vec::new());
        let instance = instance()?;
        let mut open = lock(&OPEN);
        open.retain(|gpu| !gpu.is_lost.load(Ordering::Relaxed));
        if let Some(gpu) = open.iter().find(|gpu| gpu.number == device.number) {
            return Ok(Arc::clone(gpu));
        }
        let gpu = Arc::new(Self::new(instance, device)?);
        open.push(Arc::clone(&gpu));
        Ok(gpu)
    }

    fn new(instance: &ash::Instance, chosen: &Device) -> Result<Self> {
        let mut of_1_1 = vk::PhysicalDeviceVulkan11Properties::default();
        let mut of_1_3 = vk::PhysicalDeviceVulkan13Properties::default();
        let mut properties =
            vk::PhysicalDeviceProperties2::default().push_next(&mut of_1_1).push_next(&mut of_1_3);
        // SAFETY: the handle is this instance's, and its version has these structures.
        let families = unsafe {
            instance.get_physical_device_properties2(chosen.handle, &mut properties);
            instance.get_physical_device_queue_family_properties(chosen.handle)
        };
        let limits = properties.properties.limits;
        let computes = |family: &vk::QueueFamilyProperties| {
            family.queue_flags.contains(vk::QueueFlags::COMPUTE)
        };
        let family = families.iter().position(computes).ok_or_else(|| {
            device_error(format!("{chosen} cannot compute; choose another device, {OR_THE_CPU}"))
        })?;

        let mut features = Features::of(chosen);
        let queues = [vk::DeviceQueueCreateInfo::default()
            .queue_family_index(family as u32)
            .queue_priorities(&[1.0])];
        let info = vk::DeviceCreateInfo::default()
            .queue_create_infos(&queues)
            .enabled_features(&features.base)
            .push_next(&mut features.of_1_1)
            .push_next(&mut features.of_1_2);
        // SAFETY: the device has these features, and all that `info` points to outlives the call.
        let device = unsafe { instance.create_device(chosen.handle, &info, None) }
            .map_err(failed_to("open the device"))?;

        let allocator = Allocator::new(&AllocatorCreateDesc {
            instance: instance.clone(),
            device: device.clone(),
            physical_device: chosen.handle,
            debug_settings: Default::default(),
            buffer_device_address: true,
            allocation_sizes: AllocationSizes::new(PIECE_BYTES[0], PIECE_BYTES[0])
                .with_max_device_memblock_size(PIECE_BYTES[1])
                .with_max_host_memblock_size(PIECE_BYTES[1]),
        });
        let allocator = allocator.map_err(|cause| device_error(cause.to_string()))?;
        let mut gpu = Self {
            // SAFETY: the device was made with this queue.
            queue: Mutex::new(unsafe { device.get_device_queue(family as u32, 0) }),
            device,
            limits,
            max_buffer_bytes: of_1_3.max_buffer_size.min(of_1_1.max_memory_allocation_size),
            queue_family: family as u32,
            timestamp_bits: families[family].timestamp_valid_bits,
            allocator: ManuallyDrop::new(Mutex::new(allocator)),
            set_layout: vk::DescriptorSetLayout::null(),
            layout: vk::PipelineLayout::null(),
            number: chosen.number,
            kind: chosen.kind,
            resting: RestingPools::default(),
            pipelines: Mutex::default(),
            has_abandoned_work: AtomicBool::new(false),
            is_lost: AtomicBool::new(false),
        };
        gpu.make_layouts().map_err(failed_to("open the device"))?;
        Ok(gpu)
    }

    fn make_layouts(&mut self) -> Result<(), vk::Result> {
        let bindings = [vk::DescriptorSetLayoutBinding::default()
            .descriptor_type(vk::DescriptorType::UNIFORM_BUFFER_DYNAMIC)
            .descriptor_count(1)
            .stage_flags(vk::ShaderStageFlags::COMPUTE)];
        let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
        // SAFETY: all that `info` points to outlives the call.
        self.set_layout = unsafe { self.device.create_descriptor_set_layout(&info, None) }?;
        let sets = [self.set_layout];
        let info = vk::PipelineLayoutCreateInfo::default().set_layouts(&sets);
        // SAFETY: as above.
        self.layout = unsafe { self.device.create_pipeline_layout(&info, None) }?;
        Ok(())
    }

    /// As [`failed_to`], but a device that is lost is opened anew for the next model.
    pub fn failed_to(&self, action: &'static str) -> impl Fn(vk::Result) -> Error {
        move |result| {
            self.is_lost.fetch_or(result == vk::Result::ERROR_DEVICE_LOST, Ordering::Relaxed);
            failed_to(action)(result)
        }
    }

    /// The pipeline of a SPIR-V module, which is compiled unless some model has it already.
    pub fn pipeline(self: &Arc<Self>, words: &[u32]) -> Result<Arc<Pipeline>> {
        if let Some(known) = lock(&self.pipelines).get(words).and_then(Weak::upgrade) {
            return Ok(known);
        }
        let (device, failed) = (&self.device, self.failed_to("compile a kernel"));
        // SAFETY: a program's shaders are trusted to be valid, and the module outlives its one use.
        let handles = unsafe {
            let info = vk::ShaderModuleCreateInfo::default().code(words);
            let module = device.create_shader_module(&info, None).map_err(&failed)?;
            let is_real = vk::Bool32::from(self.kind != DeviceKind::Software).to_ne_bytes();
            let entries = [vk::SpecializationMapEntry::default().size(is_real.len())];
            let constants = vk::SpecializationInfo::default().map_entries(&entries).data(&is_real);
            let stage = vk::PipelineShaderStageCreateInfo::default()
                .stage(vk::ShaderStageFlags::COMPUTE)
                .module(module)
                .specialization_info(&constants)
                .name(c"main");
            let info = vk::ComputePipelineCreateInfo::default().stage(stage).layout(self.layout);
            let handles = device.create_compute_pipelines(vk::PipelineCache::null(), &[info], None);
            device.destroy_shader_module(module, None);
            handles.map_err(|(_, cause)| failed(cause))?
        };
        let pipeline = Arc::new(Pipeline { gpu: Arc::clone(self), handle: handles[0] });
        let mut known = lock(&self.pipelines);
        known.retain(|_, other| other.strong_count() > 0);
        known.insert(words.to_vec(), Arc::downgrade(&pipeline));
        Ok(pipeline)
    }

    /// # Safety
    ///
    /// All that the commands use must last until `fence` is signalled, or the work is abandoned.
    pub unsafe fn submit(&self, commands: vk::CommandBuffer, fence: vk::Fence) -> Result<()> {
        let commands = [commands];
        let submission = vk::SubmitInfo::default().command_buffers(&commands);
        // SAFETY: the queue is locked, and the caller has promised the rest.
        unsafe { self.device.queue_submit(*lock(&self.queue), &[submission], fence) }
            .map_err(self.failed_to("start the work"))
    }

    /// Says that a run has stopped waiting for its work.
    pub fn abandon_work(&self) {
        let _queue = lock(&self.queue);
        self.has_abandoned_work.store(true, Ordering::Release);
    }

    /// Must come before anything is destroyed, since abandoned work may still use it.
    pub fn outwait_abandoned_work(&self) {
        if self.has_abandoned_work.load(Ordering::Acquire) {
            let queue = lock(&self.queue);
            // SAFETY: the queue is locked. If this fails the device is lost, and so uses nothing.
            _ = unsafe { self.device.queue_wait_idle(*queue) };
            self.has_abandoned_work.store(false, Ordering::Release);
        }
    }

    /// False in a forked child, which must leave the driver alone even as it drops things.
    pub fn can_be_called(&self) -> bool {
        instance().is_ok()
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        if self.gpu.can_be_called() {
            self.gpu.outwait_abandoned_work();
            // SAFETY: no model has it, and no work that uses it is left.
            unsafe { self.gpu.device.destroy_pipeline(self.handle, None) };
        }
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        if self.can_be_called() {
            // SAFETY: whatever else was made on the device held an `Arc` of this, and so is gone.
            unsafe {
                ManuallyDrop::drop(&mut self.allocator);
                self.device.destroy_pipeline_layout(self.layout, None);
                self.device.destroy_descriptor_set_layout(self.set_layout, None);
                self.device.destroy_device(None);
            }
        }
    }
}
